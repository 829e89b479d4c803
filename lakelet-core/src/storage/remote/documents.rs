//! Checks that a listing is one, and is whole.
//!
//! `object_store` takes any XML for a listing, if only for an empty one, and ignores `IsTruncated`.

use std::collections::HashMap;

use http::{Method, Uri};
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::{Error, Result};

/// What a request that succeeds is answered with.
#[derive(Clone, Copy, PartialEq)]
enum Document {
    S3Listing,
    AzureListing,
    Deletions,
}

impl Document {
    fn has_root(self, root: &str) -> bool {
        match self {
            // Some stores that speak the protocol name it after the call.
            Self::S3Listing => root.starts_with("ListBucket") || root.starts_with("ListObjects"),
            Self::AzureListing => root == "EnumerationResults",
            Self::Deletions => root.starts_with("Delete"),
        }
    }
}

/// Passes the answer to any request but a listing or a deletion of several files.
pub(super) fn check(method: &Method, uri: &Uri, body: &[u8]) -> Result<()> {
    let query = uri.query().unwrap_or_default().as_bytes();
    let query: HashMap<_, _> = url::form_urlencoded::parse(query).collect();
    let parameter = |name: &str| query.get(name).map(AsRef::as_ref);
    let (document, sent_token, next_token) = if parameter("list-type").is_some() {
        let sent = parameter("continuation-token");
        (Document::S3Listing, sent, "NextContinuationToken")
    } else if parameter("comp") == Some("list") {
        (Document::AzureListing, parameter("marker"), "NextMarker")
    } else if method == Method::POST && parameter("delete").is_some() {
        (Document::Deletions, None, "")
    } else {
        return Ok(());
    };

    let outline = Outline::of(body).filter(|outline| document.has_root(&outline.root));
    let outline = outline.ok_or_else(|| {
        Error::unavailable("the endpoint answered with a page that is not the store's")
            .with_help("check the endpoint, and any gateway or proxy before it")
    })?;
    let field = |name: &str| outline.fields.get(name).map(String::as_str);
    let next_token = field(next_token).filter(|token| !token.is_empty());
    if next_token.is_some() && next_token == sent_token {
        return Err(Error::corrupt("the store's listing goes round in a circle"));
    }
    let is_truncated = field("IsTruncated").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    if is_truncated && next_token.is_none() {
        return Err(Error::unsupported(
            "the store cut the listing short, and gave no token to go on with",
        )
        .with_help("the store, and any gateway before it, must support ListObjectsV2"));
    }
    Ok(())
}

/// A document's root element, and the text of each element directly in it.
#[derive(Default)]
struct Outline {
    root: String,
    fields: HashMap<String, String>,
}

impl Outline {
    /// `None` unless the root element is closed.
    fn of(xml: &[u8]) -> Option<Self> {
        let mut reader = Reader::from_str(std::str::from_utf8(xml).ok()?);
        reader.config_mut().expand_empty_elements = true;
        let mut outline = Self::default();
        loop {
            match reader.read_event().ok()? {
                Event::Start(element) => {
                    let name = String::from_utf8_lossy(element.local_name().as_ref()).into_owned();
                    if outline.root.is_empty() {
                        outline.root = name;
                    } else {
                        let text = reader.read_text(element.name()).ok()?;
                        outline.fields.insert(name, text.trim().to_owned());
                    }
                }
                Event::End(_) => return Some(outline),
                Event::Eof => return None,
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(query: &str, body: &str) -> bool {
        let uri = format!("http://store/b?{query}").parse().unwrap();
        check(&Method::GET, &uri, body.as_bytes()).is_ok()
    }

    #[test]
    fn only_a_whole_listing_that_can_be_followed_passes() {
        let page = |inner| {
            format!("<?xml version='1.0'?><ListBucketResult xmlns='s3'>{inner}</ListBucketResult>")
        };
        let next =
            "<IsTruncated>true</IsTruncated><NextContinuationToken>a</NextContinuationToken>";
        assert!(passes("list-type=2", "<ListBucketResult/>"));
        assert!(passes("list-type=2", &page(next)));
        assert!(!passes("list-type=2&continuation-token=a", &page(next)));
        for cut in [
            "<IsTruncated>true</IsTruncated><NextMarker>a</NextMarker>",
            "<NextContinuationToken/><IsTruncated> true </IsTruncated>",
        ] {
            assert!(!passes("list-type=2", &page(cut)), "{cut}");
        }
        for other in [
            "",
            "{}",
            "<html><body>Down</body></html>",
            "<ListAllMyBucketsResult/>",
            "<Error><Code>SlowDown</Code></Error>",
            "<ListBucketResult><Contents/>",
        ] {
            assert!(!passes("list-type=2", other), "{other}");
            assert!(!passes("restype=container&comp=list", other), "{other}");
        }
        let blobs = "\u{feff}<EnumerationResults><Blobs/><NextMarker/></EnumerationResults>";
        assert!(passes("restype=container&comp=list", blobs));
    }
}
