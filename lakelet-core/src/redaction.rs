//! Masks the passwords and keys that other engines leave in properties, options and URIs.
//!
//! Errors and notices are masked by themselves. A format calls [`property`] for each one that it
//! shows in a metadata table.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// What is shown in place of a secret.
pub const MASK: &str = "********";

/// Found anywhere in a name, whatever separates its words.
const SECRET_PARTS: [&str; 18] = [
    "accesskey",
    "accountkey",
    "apikey",
    "authorization",
    "credential",
    "customerkey",
    "encryptionkey",
    "jaas",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "sharedkey",
    "signature",
    "ssekey",
    "token",
    "userinfo",
];

/// Found only as whole words, since they are parts of many others.
const SECRET_WORDS: [&str; 4] = ["pass", "pwd", "sas", "sig"];

/// These go on with the name of a column, which may be `token`, and hold no secret.
const ABOUT_COLUMNS: [&str; 5] = [
    "fields.",
    "mapping.",
    "projection.",
    "write.metadata.metrics.column.",
    "write.parquet.bloom-filter-",
];

/// The user and password of a URI. Keys hold slashes, so only a port tells that there is none.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    let user = r#"[^\s/@:"'\[]*"#;
    let unlike_port = r#"(?:[^\d\s"@]|\d+[^\d\s"@/,;:?')\]`.\\])"#;
    let up_to_host = r#"[^"\n@]*@(?:[^\s"]*@)?"#;
    let forms = [
        format!(r"(://){user}:(?:\d*@|{unlike_port}{up_to_host})"),
        format!(r"(\b(?:s3[an]?|oss|cosn?|gs)://){user}:\d{up_to_host}"),
        format!(r"(\bhttps?://){user}@"),
        format!(r"(\bjdbc:oracle:\w+:){user}/[^\s@]*@"),
    ];
    pattern(&forms.join("|"))
});

/// `name=value` in a URI or a connection string.
static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"[?&;]([\w.-]+)=(\{[^}"]*\}|[^\s&;"'`\\]+)"#));

/// The `name=` of a list of settings. After a slash it would be a partition's folder.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[\s?&;:,({])([\w.-]+)="));

static ASSIGNED_VALUE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\{[^}]*\})?[^&;]*"#));

/// Whether a property or an option of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    if ABOUT_COLUMNS.iter().any(|start| name.starts_with(start)) {
        return false;
    }
    let words = Vec::from_iter(name.split(|c: char| !c.is_alphanumeric()));
    let joined = words.concat();
    SECRET_PARTS.iter().any(|part| joined.contains(part))
        || SECRET_WORDS.iter().any(|word| words.contains(word))
}

/// Any text, without the secrets of the URIs in it.
pub fn text(text: &str) -> Cow<'_, str> {
    if !text.contains(['@', '=']) {
        return text.into();
    }
    let without_logins = LOGIN.replace_all(text, format!("$1$2$3$4{MASK}@"));
    let masked = PARAMETER.replace_all(&without_logins, |found: &Captures<'_>| {
        let whole = &found[0];
        if is_secret_name(&found[1]) {
            format!("{}{MASK}", &whole[..whole.len() - found[2].len()])
        } else {
            whole.to_owned()
        }
    });
    masked.into_owned().into()
}

/// The value of a property as it may be shown. One whose name is harmless can still be a URI, a
/// connection string or JSON with secrets in it.
pub fn property(name: &str, value: &str) -> String {
    if is_secret_name(name) {
        return MASK.into();
    }
    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(value) {
        let masked = masked_json(name, &json);
        // Writing it again would change its spaces and the order of its keys.
        if masked == json {
            return value.to_owned();
        }
        return masked.to_string();
    }
    text(&without_assigned_secrets(value)).into_owned()
}

fn masked_json(name: &str, json: &Value) -> Value {
    match json {
        _ if is_secret_name(name) => MASK.into(),
        Value::String(value) => property(name, value).into(),
        Value::Array(items) => items.iter().map(|item| masked_json(name, item)).collect(),
        Value::Object(entries) => (entries.iter())
            .map(|(key, value)| (key.clone(), masked_json(key, value)))
            .collect(),
        other => other.clone(),
    }
}

fn without_assigned_secrets(settings: &str) -> String {
    let mut shown = String::new();
    let mut rest = settings;
    while let Some(found) = ASSIGNMENT.captures(rest) {
        let (before, after) = rest.split_at(found.get_match().end());
        shown.push_str(before);
        rest = after;
        if is_secret_name(&found[1]) {
            shown.push_str(MASK);
            rest = &after[ASSIGNED_VALUE.find(after).map_or(0, |value| value.end())..];
        }
    }
    shown + rest
}

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){source}")).expect("the patterns are fixed, and tested")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_known_in_every_spelling() {
        for name in [
            "password",
            "fs.s3a.secret.key",
            "fs.oss.accessKeyId",
            "fs.azure.account.key.a.dfs.core.windows.net",
            "fs.azure.sas.c.a.blob.core.windows.net",
            "fs.gs.auth.service.account.private.key",
            "kafka.sasl.jaas.config",
            "es.net.http.auth.pass",
            "API_KEY",
        ] {
            assert_eq!(property(name, "hush"), MASK, "{name}");
        }
        for name in ["primary-key", "bypass", "projection.token.type", "user"] {
            assert_eq!(property(name, "shown"), "shown", "{name}");
        }
    }

    #[test]
    fn secrets_inside_values_are_masked() {
        for (value, shown) in [
            ("s3n://id:hu/sh+@lake/t", "s3n://#@lake/t"),
            ("s3a://id:12/hush@lake/t", "s3a://#@lake/t"),
            ("thrift://ana:h u@sh@host:1", "thrift://#@host:1"),
            ("mongodb://a:1,x://ana:123@b", "mongodb://a:1,x://#@b"),
            ("https://hush@host/p", "https://#@host/p"),
            ("https://a/c?sv=1&sig=hu%2Fsh", "https://a/c?sv=1&sig=#"),
            ("jdbc:oracle:thin:a/hush@h:1", "jdbc:oracle:thin:#@h:1"),
            ("jdbc:x://h;PWD={hu;sh};a=b", "jdbc:x://h;PWD=#;a=b"),
            ("jdbc:x://h/A=b,PASSWORD=hush", "jdbc:x://h/A=b,PASSWORD=#"),
            (
                "AccountName=a;AccountKey=hush==",
                "AccountName=a;AccountKey=#",
            ),
            (r#"Login password="hu;sh";"#, "Login password=#;"),
            (r#"{"a":"{\"token\":1}"}"#, r##"{"a":"{\"token\":\"#\"}"}"##),
        ] {
            assert_eq!(property("url", value), shown.replace('#', MASK));
        }
    }

    #[test]
    fn what_only_looks_like_a_secret_stays() {
        for value in [
            "hdfs://namenode:8020/user/ana@example.com/t",
            "abfs://container@account.dfs.core.windows.net/t",
            "s3://lake/t/token=a/mail=a@b",
            "cannot reach thrift://host:9083 as ana@EXAMPLE",
            "struct<password:string>",
            r#"{"type": "struct", "fields": [{"name": "password"}]}"#,
        ] {
            assert_eq!(property("comment", value), value);
        }
    }
}
