//! The shipped files, and the programs that read them.

use std::fs;
use std::io::{Seek, Write};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sandbox::Tool;
use serde_json::Value;

/// Like every path here, relative to the root of the package, where Cargo runs tests.
pub const CHART: &str = "deploy/chart";
pub const CONTROLLER: &str = env!("CARGO_BIN_EXE_linode-ccm");

pub fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {path}"))
}

/// Feeds `input` to a program and returns what it prints. If it fails, the error holds all that it said.
pub fn run(command: &mut Command, input: &str) -> Result<String> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let output = command.stdin(stdin).output()?;
    let (printed, said) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    ensure!(output.status.success(), "{} failed:\n{printed}{said}", command.get_program().display());
    Ok(printed)
}

/// The objects that the chart renders from `values`, which is YAML.
pub fn render(values: &str) -> Result<Vec<Value>> {
    documents(&run(Tool::Helm.command()?.args(["template", CHART, "--values=-"]), values)?)
}

pub fn documents(yaml: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(yaml)?)
}

pub fn find<'a>(objects: &'a [Value], kind: &str) -> Result<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind).with_context(|| format!("there is no {kind}"))
}

pub fn text(value: &Value) -> Result<&str> {
    value.as_str().with_context(|| format!("{value} is not a string"))
}

/// The entries of an array, and none for an absent one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
