//! Where the region and the credentials come from. Each test has a process with its own environment.

use super::double::{Double, Fault, REGION, ROLE_KEY_ID};
use crate::cli::{Done, User};

const ENVIRONMENT_KEYS: [(&str, &str); 2] = [
    ("AWS_ACCESS_KEY_ID", "ENVIRONMENTKEY"),
    ("AWS_SECRET_ACCESS_KEY", "hunter2"),
];

const PROFILES: &str = "\
[default]
aws_access_key_id = DEFAULTKEY
aws_secret_access_key = hunter2
[profile other]
region = ap-south-1
aws_access_key_id = OTHERKEY
aws_secret_access_key = hunter2
";

/// Every AWS service is at the double, and there are no settings but the user's file `aws`.
fn run(double: &Double, user: &User, environment: &[(&str, &str)], arguments: &[&str]) -> Done {
    let mut command = user.command(arguments);
    command
        .env("AWS_ENDPOINT_URL", &double.endpoint)
        .env("AWS_CONFIG_FILE", user.path("aws"))
        .env("AWS_SHARED_CREDENTIALS_FILE", user.path("none"))
        .envs(environment.iter().copied());
    let done = Done::wait(command.spawn().unwrap());
    assert!(!format!("{done:?}").contains("hunter2"), "{done:?}");
    done
}

fn attach(options: &str) -> String {
    format!("ATTACH '' AS aws (TYPE glue, {options}); SHOW SCHEMAS IN aws")
}

/// The key and the region of each call.
fn signers(double: &Double) -> Vec<String> {
    let calls = double.calls().into_iter();
    calls
        .map(|call| format!("{} {}", call.key_id, call.region))
        .collect()
}

#[test]
fn a_bare_uri_uses_the_standard_chain() {
    let (double, user) = (Double::start(), User::new());
    user.write("aws", PROFILES);
    let show = |environment: &[_], uri| {
        run(&double, &user, environment, &[uri, "-c", "SHOW SCHEMAS"]).succeeded()
    };
    assert!(show(&ENVIRONMENT_KEYS, "glue://eu-west-1").contains("db"));
    show(&[("AWS_REGION", "us-east-2")], "glue://");
    show(&[("AWS_PROFILE", "other")], "glue://");
    let expected = [
        "ENVIRONMENTKEY eu-west-1",
        "DEFAULTKEY us-east-2",
        "OTHERKEY ap-south-1",
    ];
    assert_eq!(signers(&double), expected);
}

#[test]
fn the_options_of_a_catalog_win_over_the_environment() {
    let (double, user) = (Double::start(), User::new());
    user.write("aws", PROFILES);
    let show = |options| run(&double, &user, &ENVIRONMENT_KEYS, &["-c", &attach(options)]);
    show("PROFILE 'other'").succeeded();
    assert_eq!(signers(&double), ["OTHERKEY ap-south-1"]);

    show("PROFILE 'other', KEY_ID 'OWN', SECRET 'hunter2', SESSION_TOKEN 't'").succeeded();
    let call = double.calls().remove(0);
    assert_eq!(
        (&*call.key_id, call.session_token),
        ("OWN", Some("t".into()))
    );

    show("PROFILE 'absent', REGION 'eu-west-1'").failed(1, &["credentials", "profile `absent`"]);
    assert!(double.calls().is_empty());
}

#[test]
fn a_role_is_assumed_once_and_its_refusal_is_named() {
    let (double, user) = (Double::start(), User::new());
    let role = "arn:aws:iam::012345678901:role/reader";
    let sql = attach(&format!("REGION '{REGION}', ROLE_ARN '{role}'")) + "; SHOW SCHEMAS IN aws";
    run(&double, &user, &ENVIRONMENT_KEYS, &["-c", &sql]).succeeded();
    let expected =
        ["ENVIRONMENTKEY", ROLE_KEY_ID, ROLE_KEY_ID].map(|key| format!("{key} {REGION}"));
    assert_eq!(signers(&double), expected);

    let refusal = "<ErrorResponse><Error><Code>AccessDenied</Code>\
                   <Message>not allowed to assume it</Message></Error></ErrorResponse>";
    double.fail("AssumeRole", usize::MAX, Fault::Answer(403, refusal));
    let words = [role, "AWS_ACCESS_KEY_ID", "not allowed to assume it"];
    run(&double, &user, &ENVIRONMENT_KEYS, &["-c", &sql]).failed(1, &words);
}

#[test]
fn a_missing_region_or_missing_credentials_fail_only_on_first_use() {
    let (double, user) = (Double::start(), User::new());
    let run = |uri, sql| run(&double, &user, &[], &[uri, "-c", sql]);
    run("glue://", "SELECT 1").succeeded();
    run("glue://", "SHOW SCHEMAS").failed(1, &["no AWS region", "AWS_REGION"]);
    let words = ["cannot get AWS credentials", "standard AWS chain"];
    run("glue://eu-west-1", "SHOW SCHEMAS").failed(1, &words);
    assert!(double.calls().is_empty());
}

#[test]
fn config_show_masks_keys_and_keeps_leading_zeros() {
    let (double, user) = (Double::start(), User::new());
    let toml = "[catalogs.aws]\ntype = 'glue'\nkey_id = 'KEY'\n\
                secret = 'hunter2'\nsession_token = 'hunter2'";
    user.write("lakelet.toml", toml);
    let environment = [("LAKELET_CATALOGS__AWS__CATALOG_ID", "012345678901")];
    let arguments = ["config", "show", "--format", "csv"];
    let shown = run(&double, &user, &environment, &arguments).succeeded();
    for entry in [
        "secret,****",
        "session_token,****",
        "catalog_id,012345678901",
    ] {
        assert!(shown.contains(&format!("catalogs.aws.{entry}")), "{shown}");
    }
}
