//! Takes a metastore's address and security from `hive-site.xml`, as options of the catalog.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use lakelet_core::{Context, Error, Result};

/// As in Hadoop.
const MAX_SUBSTITUTIONS: usize = 20;
const LONGEST_VALUE: usize = 1 << 16;

struct Settings(HashMap<String, String>);

pub(crate) fn options() -> Result<BTreeMap<String, String>> {
    let folder = |name| {
        std::env::var_os(name)
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
    };
    let folder = folder("HIVE_CONF_DIR").or(folder("HIVE_HOME").map(|home| home.join("conf")));
    let file = folder
        .unwrap_or("/etc/hive/conf".into())
        .join("hive-site.xml");
    let text = std::fs::read_to_string(&file).map_err(|error| {
        Error::config(error).with_help("set HIVE_CONF_DIR to the folder that holds it")
    });
    text.and_then(|text| Settings::parse(&text)?.options())
        .context(|| format!("cannot use {}", file.display()))
}

impl Settings {
    fn parse(xml: &str) -> Result<Self> {
        let document = roxmltree::Document::parse(xml).map_err(Error::config)?;
        let setting = |property: roxmltree::Node<'_, '_>| {
            let part = |tag| {
                Some(
                    property
                        .children()
                        .find(|child| child.has_tag_name(tag))?
                        .text()?
                        .trim()
                        .to_owned(),
                )
            };
            part("name").zip(part("value"))
        };
        let properties = document
            .descendants()
            .filter(|node| node.has_tag_name("property"));
        Ok(Self(properties.filter_map(setting).collect()))
    }

    /// The first of these that is set. Hive 3 added names without `hive.`.
    fn get(&self, names: &[&str]) -> Option<String> {
        let spellings = names.iter().flat_map(|name| {
            [
                format!("metastore.{name}"),
                format!("hive.metastore.{name}"),
            ]
        });
        let mut value = spellings
            .filter_map(|name| self.0.get(&name))
            .find(|value| !value.is_empty())?
            .clone();
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some((name, _)) = value
                .split_once("${")
                .and_then(|(_, rest)| rest.split_once('}'))
            else {
                break;
            };
            let variable = name.strip_prefix("env.").or(name.strip_prefix("env:"));
            let meaning = variable.map_or(self.0.get(name).cloned(), |variable| {
                std::env::var(variable).ok()
            });
            let Some(meaning) = meaning.filter(|_| value.len() < LONGEST_VALUE) else {
                break;
            };
            value = value.replacen(&format!("${{{name}}}"), &meaning, 1);
        }
        Some(value)
    }

    fn is(&self, names: &[&str], value: &str) -> bool {
        self.get(names)
            .is_some_and(|set| set.eq_ignore_ascii_case(value))
    }

    fn options(&self) -> Result<BTreeMap<String, String>> {
        let mut uris = self
            .get(&["thrift.uris", "uris"])
            .ok_or_else(|| Error::config("it has no `hive.metastore.uris`"))?;
        if self.get(&["service.discovery.mode"]).is_some() {
            return Err(
                Error::unsupported("it finds the metastore through ZooKeeper")
                    .with_help("give the metastore's own address"),
            );
        }
        let uses_tls = self.is(&["use.SSL"], "true");
        if self.is(
            &["client.thrift.transport.mode", "client.transport.mode"],
            "http",
        ) {
            let path = self
                .get(&["client.thrift.http.path", "client.http.path"])
                .unwrap_or_default();
            let scheme = if uses_tls { "https://" } else { "http://" };
            let over_http = |uri: &str| {
                format!(
                    "{}/{}",
                    uri.trim()
                        .trim_end_matches('/')
                        .replace("thrift://", scheme),
                    path.trim_start_matches('/')
                )
            };
            uris = Vec::from_iter(uris.split(',').map(over_http)).join(",");
        }
        let principal = self.get(&["client.kerberos.principal", "kerberos.principal"]);
        let no_principal =
            || Error::config("it turns SASL on, but has no `hive.metastore.kerberos.principal`");
        let principal = self
            .is(&["sasl.enabled"], "true")
            .then(|| principal.ok_or_else(no_principal));
        // Java's own kinds of store cannot be read.
        let trust_store = self
            .get(&["truststore.path"])
            .filter(|path| uses_tls && (path.ends_with(".pem") || path.ends_with(".crt")));
        let options = [
            ("uri", Some(uris)),
            ("tls", uses_tls.then(|| "true".into())),
            ("tls_ca", trust_store),
            ("kerberos_principal", principal.transpose()?),
            (
                "transport",
                self.is(&["thrift.framed.transport.enabled"], "true")
                    .then(|| "framed".into()),
            ),
            (
                "hive_catalog",
                self.get(&["catalog.default"]).filter(|name| name != "hive"),
            ),
        ];
        Ok(options
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?)))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options_of(settings: &[(&str, &str)]) -> Result<String> {
        let property = |(name, value): &(&str, &str)| {
            format!("<property><name> {name} </name><value>\n{value}\n</value></property>")
        };
        let properties = String::from_iter(settings.iter().map(property));
        let xml = format!(
            "\u{feff}<?xml version='1.0'?><!-- <property> --><configuration>{properties}</configuration>"
        );
        Ok(format!("{:?}", Settings::parse(&xml)?.options()?))
    }

    #[test]
    fn settings_of_each_version_become_options() -> Result<()> {
        let hive_2 = [
            ("realm", "A.TEST"),
            ("hive.metastore.uris", "thrift://a:1,thrift://b:2"),
            ("hive.metastore.sasl.enabled", "TRUE"),
            ("hive.metastore.kerberos.principal", "hive/_HOST@${realm}"),
        ];
        assert_eq!(
            options_of(&hive_2)?,
            r#"{"kerberos_principal": "hive/_HOST@A.TEST", "uri": "thrift://a:1,thrift://b:2"}"#
        );
        let hive_4 = [
            ("metastore.thrift.uris", "thrift://a:1, thrift://b:2"),
            ("metastore.client.transport.mode", "http"),
            ("metastore.client.http.path", "hms"),
            ("metastore.use.SSL", "true"),
            ("metastore.kerberos.principal", "unused"),
            ("metastore.catalog.default", "${metastore.catalog.default}"),
        ];
        assert_eq!(
            options_of(&hive_4)?,
            r#"{"hive_catalog": "${metastore.catalog.default}", "tls": "true", "uri": "https://a:1/hms,https://b:2/hms"}"#
        );
        assert!(options_of(&hive_2[..3]).is_err() && options_of(&[]).is_err());
        Ok(())
    }
}
