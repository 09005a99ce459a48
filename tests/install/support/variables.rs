//! clusterctl's substitution of `${NAME}` and `${NAME:=default}`. The first form is also envsubst's.
//!
//! clusterctl itself is in no registry that the sandbox fetches from. Forms that the templates do not use are
//! refused, so that none can come into use without being understood here.

use anyhow::{Context, Result, ensure};

pub struct Reference<'a> {
    pub name: &'a str,
    pub default: Option<&'a str>,
    whole: &'a str,
}

/// Every reference in a template, those in comments too.
pub fn references(template: &str) -> Result<Vec<Reference<'_>>> {
    ensure!(!template.contains("$$"), "escapes are not supported");
    let parse = |(start, _)| {
        let rest: &str = &template[start..];
        let whole = &rest[..=rest.find('}').context("a reference is not closed")?];
        let inner = &whole[2..whole.len() - 1];
        let (name, default) = inner.split_once(":=").map_or((inner, None), |(name, default)| (name, Some(default)));
        let plain = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        ensure!(plain && !inner.contains("${"), "the form of {whole} is not supported");
        // clusterctl takes an empty default for none.
        Ok(Reference { name, default: default.filter(|default| !default.is_empty()), whole })
    };
    template.match_indices("${").map(parse).collect()
}

pub fn substitute(template: &str, variables: &[(&str, &str)]) -> Result<String> {
    references(template)?.iter().try_fold(template.to_owned(), |text, reference| {
        let given = variables.iter().find(|(name, _)| *name == reference.name).map(|(_, value)| *value);
        let value = given.filter(|value| !value.is_empty()).or(reference.default).or(given);
        Ok(text.replace(reference.whole, value.with_context(|| format!("{} is required", reference.name))?))
    })
}

/// Those that have no default, in any of the shipped files.
pub const REQUIRED: [(&str, &str); 6] = [
    ("CLUSTER_NAME", "shop"),
    ("REGISTRY", "registry.example.com/shop"),
    ("LINODE_TOKEN", super::cluster::TOKEN),
    ("LINODE_REGION", sandbox::simulator::REGION),
    ("RKE2_VERSION", "v1.34.1+rke2r1"),
    ("CLOUD_CREDENTIAL", "cc-abcde"),
];
