//! Where the API is.

use url::Url;

const DEFAULT_URL: &str = "https://api.linode.com";

/// Scheme, host and API version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EndpointError {
    #[error("LINODE_URL is {0:?}, which lacks a scheme (http or https) or a host; write it like {DEFAULT_URL}")]
    Url(String),
    #[error("LINODE_API_VERSION is {0:?}; use letters and digits only, such as v4 or v4beta")]
    Version(String),
}

impl Endpoint {
    /// From `LINODE_URL` and `LINODE_API_VERSION`, either of which may be empty. Of the URL's path only a version counts.
    pub fn new(url: &str, version: &str) -> Result<Self, EndpointError> {
        let text = Some(url.trim()).filter(|text| !text.is_empty()).unwrap_or(DEFAULT_URL);
        let usable = |url: &Url| matches!(url.scheme(), "http" | "https") && url.has_host();
        let parsed = Url::parse(text).ok().filter(usable).ok_or_else(|| EndpointError::Url(url.to_owned()))?;
        let in_path = parsed.path().rsplit('/').find_map(|segment| {
            let word = segment.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
            (word.starts_with('v') && word.len() > 1).then_some(word)
        });
        let chosen = in_path.or(Some(version.trim()).filter(|text| !text.is_empty())).unwrap_or("v4");
        if !chosen.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(EndpointError::Version(version.to_owned()));
        }
        Ok(Self(format!("{}/{chosen}", parsed.origin().ascii_serialization())))
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_comes_from_the_path_then_the_variable() {
        for (url, version, expected) in [
            ("", "", "https://api.linode.com/v4"),
            (" \n", "v4beta\r\n", "https://api.linode.com/v4beta"),
            ("http://127.0.0.1:81/v4", "v4beta", "http://127.0.0.1:81/v4"),
            ("HTTPS://user:pw@Proxy.test/v1/x/v4beta/?a=b", "", "https://proxy.test/v4beta"),
            ("https://proxy.test/api", "", "https://proxy.test/v4"),
        ] {
            assert_eq!(Endpoint::new(url, version).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn what_cannot_be_an_endpoint_is_refused_by_name() {
        for url in ["api.linode.com", "localhost:80", "ftp://host", "https://"] {
            assert_eq!(Endpoint::new(url, ""), Err(EndpointError::Url(url.into())));
        }
        assert_eq!(Endpoint::new("", "v4/../x"), Err(EndpointError::Version("v4/../x".into())));
    }
}
