//! The certificates and tokens of one control plane.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use k8s_openapi::ByteString;
use serde_json::json;

use crate::host::Scratch;
use crate::{Authority, TlsPair};

/// No service account's name, so a chart installed on this control plane gains nothing from our bindings.
pub const CONTROLLER_USER: &str = "sandbox:controller";

pub struct Credentials {
    pub authority: String,
    pub admin_token: String,
    pub controller_token: String,
    serving: TlsPair,
}

impl Credentials {
    pub fn new(further_address: Option<IpAddr>) -> Result<Self> {
        let authority = Authority::new()?;
        let further = further_address.map(|address| address.to_string());
        let names: Vec<&str> = ["localhost", "127.0.0.1"].into_iter().chain(further.as_deref()).collect();
        let token = || format!("{:032x}", rand::random::<u128>());
        let serving = authority.issue(&names)?;
        Ok(Self { authority: authority.pem(), admin_token: token(), controller_token: token(), serving })
    }

    /// Writes the API server's files and returns the flags that name them.
    pub fn install(&self, scratch: &Scratch) -> Result<Vec<String>> {
        let Self { admin_token, controller_token, .. } = self;
        let tokens =
            format!("{admin_token},admin,admin,system:masters\n{controller_token},{CONTROLLER_USER},controller\n");
        let signing_key = rcgen::KeyPair::generate()?;
        let files = [
            ("tls-cert-file", self.serving.certificate.clone()),
            ("tls-private-key-file", self.serving.key.clone()),
            ("token-auth-file", tokens),
            ("service-account-key-file", signing_key.public_key_pem()),
            ("service-account-signing-key-file", signing_key.serialize_pem()),
        ];
        files.into_iter().map(|(flag, text)| Ok(format!("--{flag}={}", scratch.write(flag, text)?.display()))).collect()
    }

    pub fn kubeconfig(&self, server: SocketAddr, token: &str) -> String {
        let authority = ByteString(self.authority.clone().into_bytes());
        let cluster = json!({"server": format!("https://{server}"), "certificate-authority-data": authority});
        let file = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
        });
        format!("{file:#}\n")
    }
}
