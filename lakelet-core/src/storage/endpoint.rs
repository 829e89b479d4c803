//! The address of a store that speaks HTTP.

use url::Url;

use crate::network::is_loopback;
use crate::{Error, Result};

/// The services whose buckets are host names.
const VIRTUAL_HOST_DOMAINS: [&str; 4] = [
    ".amazonaws.com",
    ".amazonaws.com.cn",
    ".aliyuncs.com",
    ".myqcloud.com",
];

#[derive(Clone, Debug)]
pub(super) struct Endpoint(Url);

impl Endpoint {
    /// Without a scheme it is HTTPS, except on loopback.
    pub(super) fn parse(text: &str, use_ssl: Option<bool>) -> Result<Self> {
        let has_scheme = text.contains("://");
        let prefix = if has_scheme { "" } else { "http://" };
        let url = Url::parse(&format!("{prefix}{text}")).ok();
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && !text.contains(['@', '?', '#'])
                && url.as_str().parse::<http::Uri>().is_ok()
        };
        let url = url.filter(is_plain).ok_or_else(|| {
            Error::config("it is not an address such as host:9000 or https://host")
        })?;
        let is_ssl = url.scheme() == "https";
        match (has_scheme, use_ssl) {
            (true, Some(wanted)) if wanted != is_ssl => {
                Err(Error::config("its scheme contradicts `use_ssl`"))
            }
            (false, _) if use_ssl.unwrap_or(!is_loopback(&url)) => {
                Self::parse(&format!("https://{text}"), None)
            }
            _ => Ok(Self(url)),
        }
    }

    /// The region that an address such as `s3.eu-west-1.amazonaws.com` holds.
    pub(super) fn region(&self) -> Option<&str> {
        let labels: Vec<_> = self.0.domain()?.split('.').collect();
        match labels.as_slice() {
            [.., "s3" | "dualstack", region, "amazonaws", "com"]
            | [.., "s3" | "dualstack", region, "amazonaws", "com", "cn"]
            | [.., "cos", region, "myqcloud", "com"] => Some(region),
            _ => None,
        }
    }

    /// Where a bucket's keys start. `virtual_host` overrides what the service is known to want.
    pub(super) fn of_bucket(&self, bucket: &str, virtual_host: Option<bool>) -> String {
        let domain = self.0.domain().unwrap_or_default();
        // A wildcard certificate does not cover a bucket with a dot in its name.
        let is_usual = VIRTUAL_HOST_DOMAINS.iter().any(|end| domain.ends_with(end))
            && !bucket.contains(['.', '_'])
            && bucket == bucket.to_lowercase();
        let address = self.address();
        if domain.is_empty() || !virtual_host.unwrap_or(is_usual) {
            format!("{address}/{bucket}")
        } else if domain.starts_with(&format!("{bucket}.")) && !["s3", "cos"].contains(&bucket) {
            address.to_owned()
        } else {
            address.replacen("://", &format!("://{bucket}."), 1)
        }
    }

    /// Without a slash at its end.
    pub(super) fn address(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_service_is_addressed_as_it_wants() {
        for (endpoint, expected) in [
            ("localhost:9000", "http://localhost:9000/b"),
            ("[::1]:9000/", "http://[::1]:9000/b"),
            ("minio.example:80", "https://minio.example:80/b"),
            ("http://minio.example/s3", "http://minio.example/s3/b"),
            (
                "s3.eu-west-1.amazonaws.com",
                "https://b.s3.eu-west-1.amazonaws.com",
            ),
            (
                "oss-cn-beijing.aliyuncs.com",
                "https://b.oss-cn-beijing.aliyuncs.com",
            ),
            (
                "b.cos.ap-beijing.myqcloud.com",
                "https://b.cos.ap-beijing.myqcloud.com",
            ),
        ] {
            let endpoint = Endpoint::parse(endpoint, None).unwrap();
            assert_eq!(endpoint.of_bucket("b", None), expected);
        }
    }

    #[test]
    fn options_and_dotted_buckets_override_that() {
        let aws = Endpoint::parse("s3.eu-west-1.amazonaws.com", None).unwrap();
        assert_eq!(aws.region(), Some("eu-west-1"));
        assert_eq!(
            aws.of_bucket("a.b", None),
            "https://s3.eu-west-1.amazonaws.com/a.b"
        );
        assert_eq!(
            aws.of_bucket("b", Some(false)),
            "https://s3.eu-west-1.amazonaws.com/b"
        );
        let own = Endpoint::parse("store.example", Some(false)).unwrap();
        assert_eq!(own.of_bucket("b", Some(true)), "http://b.store.example");
    }
}
