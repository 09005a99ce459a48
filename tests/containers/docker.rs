//! The image and the network, which last as long as the test.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use sandbox::Authority;

pub const IMAGE: &str = "linode-ccm-test";
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn docker(args: &[&str]) -> Result<String> {
    output(Command::new("docker").args(args))
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn unique_name() -> String {
    format!("{IMAGE}-{:08x}", rand::random::<u32>())
}

/// `LINODE_CCM_STATIC_BINARY`, or else what the Dockerfile's own build stage would make.
fn static_binary() -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("LINODE_CCM_STATIC_BINARY") {
        return Ok(path.into());
    }
    let target = output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("static");
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--locked", "--release", "--no-default-features", "--bin", "linode-ccm", "--target", &target]);
    build.arg("--target-dir").arg(&directory).env("RUSTFLAGS", "-C target-feature=+crt-static").current_dir(ROOT);
    ensure!(build.status()?.success(), "cannot build the static binary");
    Ok(directory.join(target).join("release/linode-ccm"))
}

pub struct Image {
    pub tag: String,
}

impl Image {
    pub fn build() -> Result<Self> {
        let (context, binary) = (tempfile::tempdir()?, static_binary()?);
        std::fs::copy(&binary, context.path().join("linode-ccm")).with_context(|| format!("cannot read {binary:?}"))?;
        // The replicas have no business with any server that a public authority vouches for.
        std::fs::write(context.path().join("ca-certificates.crt"), Authority::new()?.pem())?;
        let tag = unique_name();
        let (file, name) = (format!("{ROOT}/deploy/Dockerfile"), format!("{IMAGE}:{tag}"));
        docker(&["build", "-f", &file, "--target", "prebuilt", "-t", &name, &context.path().to_string_lossy()])?;
        Ok(Self { tag })
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        _ = docker(&["rmi", "--force", &format!("{IMAGE}:{}", self.tag)]);
    }
}

/// A bridge with no route out. The API server and the simulator listen on its gateway.
pub struct Network {
    pub name: String,
}

impl Network {
    pub fn create() -> Result<Self> {
        let name = unique_name();
        // An `--internal` network may have no gateway address at all.
        docker(&["network", "create", "--opt", "com.docker.network.bridge.enable_ip_masquerade=false", &name])?;
        Ok(Self { name })
    }

    pub fn gateway(&self) -> Result<IpAddr> {
        Ok(docker(&["network", "inspect", "--format", "{{(index .IPAM.Config 0).Gateway}}", &self.name])?.parse()?)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        _ = docker(&["network", "rm", &self.name]);
    }
}
