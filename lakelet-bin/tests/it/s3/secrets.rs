//! Which keys go with which request.

use std::collections::BTreeSet;

use super::double::{Fault, S3};
use super::{lake_on_s3, numbers_at, secret};
use crate::cli::{Done, User};

#[tokio::test]
async fn the_longest_scope_wins_for_each_table_of_a_query() {
    let (lake, s3) = lake_on_s3().await;
    lake.rows(&secret("deep", &s3, ", SCOPE 's3://lake/a'"))
        .await;
    lake.rows(&secret("bucket", &s3, ", SCOPE 's3n://lake'"))
        .await;
    for (table, folder) in [("a", "lake/a"), ("ab", "lake/ab"), ("c", "other/c")] {
        lake.write(&format!("s3/{folder}/f"), "1\n");
        numbers_at(&lake, table, &format!("oss://{folder}")).await;
    }
    assert_eq!(
        lake.rows("SELECT a.n + ab.n + c.n FROM a, ab, c").await,
        ["3"]
    );
    let reads = s3.requests().into_iter().filter(|it| !it.is_listing());
    let used = BTreeSet::from_iter(reads.map(|it| format!("{} {}", it.path, it.key_id())));
    assert_eq!(
        Vec::from_iter(used),
        [
            "lake/a/f deep-id",
            "lake/ab/f bucket-id",
            "other/c/f main-id"
        ]
    );
}

#[tokio::test]
async fn what_one_secret_read_is_not_served_to_another() {
    let (lake, s3) = lake_on_s3().await;
    lake.rows(
        "COPY (SELECT 1 AS n) TO 's3://lake/t/f.parquet';
         CREATE EXTERNAL TABLE t (n BIGINT) LOCATION 's3://lake/t'",
    )
    .await;
    s3.fail(|request, _| {
        let may_read = request.is_listing() || request.key_id() == "main-id";
        (!may_read).then_some(Fault::Refuse(403, "AccessDenied"))
    });
    // The cached footer alone would answer it.
    let count = "SELECT count(*) FROM t";
    assert_eq!(lake.rows(count).await, ["1"]);
    lake.rows(&secret("lister", &s3, "")).await;
    assert!(lake.error(count).await.contains("secret `lister`"));
    assert_eq!(
        lake.rows(&format!("DROP SECRET lister; {count}")).await,
        ["1"]
    );
}

#[tokio::test]
async fn a_secret_belongs_to_its_session() {
    let (lake, _s3) = lake_on_s3().await;
    let other = lake.engine.session().unwrap();
    let error = other.execute("DROP SECRET main").await.unwrap_err();
    assert_eq!(error.summary(), "secret `main` does not exist");
}

#[tokio::test]
async fn a_mistyped_secret_is_not_repeated() {
    let (lake, _s3) = lake_on_s3().await;
    for options in [
        "TYPE s3, KEY_ID 'a', SECRET 'it'hush'x'",
        "TYPE s3, KEY_ID 'a', SECRET a hush",
        "TYPE s3, KEY_ID 'a', SECRET 'b', SESSION_TOKEN 'hush\nhush'",
        "TYPE s3, ENDPOINT 'http://a:hush@localhost'",
        "TYPE s3, USE_SSL 'hush'",
        "TYPE 'hush'",
    ] {
        let error = lake.error(&format!("CREATE SECRET s ({options})")).await;
        assert!(!error.contains("hush"), "{error}");
    }
}

/// A user with a table `t` in a store, and no secret for it.
fn user_with_table() -> (User, S3) {
    let user = User::new();
    std::fs::create_dir_all(user.path("s3/lake/t")).unwrap();
    user.write("s3/lake/t/f", "7\n");
    let s3 = S3::serve(user.path("s3"));
    let create = "CREATE EXTERNAL TABLE t (n INT) STORED AS TEXTFILE LOCATION 's3://lake/t'";
    user.print("csv", &format!("{}; {create}", secret("once", &s3, "")));
    s3.requests();
    (user, s3)
}

fn run_with_aws_files(user: &User, s3: &S3, sql: &str) -> Done {
    let mut command = user.command(&["--format", "csv", "-c", sql]);
    command
        .env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", s3.port))
        .env("AWS_CONFIG_FILE", user.path("aws-config"))
        .env("AWS_SHARED_CREDENTIALS_FILE", user.path("aws-credentials"));
    Done::wait(command.spawn().unwrap())
}

#[test]
fn without_a_secret_the_aws_profile_applies() {
    let (user, s3) = user_with_table();
    run_with_aws_files(&user, &s3, "SELECT * FROM t")
        .failed(1, &["no secret covers it", "no AWS credentials were found"]);

    user.write("aws-config", "[default]\nregion = eu-west-3\n");
    user.write(
        "aws-credentials",
        "[default]\naws_access_key_id = mine\naws_secret_access_key = k\n",
    );
    assert_eq!(
        run_with_aws_files(&user, &s3, "SELECT * FROM t").succeeded(),
        "n\n7\n"
    );
    let request = &s3.requests()[0];
    assert_eq!(request.key_id(), "mine");
    assert!(request.headers["authorization"].contains("/eu-west-3/s3/"));
}

#[test]
fn keys_that_expire_are_renewed() {
    let (user, s3) = user_with_table();
    // Each call gives other keys, which are already due to be renewed.
    let script = r#"printf '{"Version": 1, "AccessKeyId": "id%s", "SecretAccessKey": "k",
        "SessionToken": "t", "Expiration": "2020-01-01T00:00:00Z"}' $$"#;
    user.write("keys.sh", script);
    user.write(
        "aws-config",
        "[default]\ncredential_process = /bin/sh keys.sh\n",
    );
    assert_eq!(
        run_with_aws_files(&user, &s3, "SELECT * FROM t").succeeded(),
        "n\n7\n"
    );
    let requests = s3.requests();
    assert_ne!(requests[0].key_id(), requests[1].key_id());
}

#[test]
fn doctor_tries_catalogs_warehouses_and_scopes() {
    let (user, s3) = user_with_table();
    let config = format!(
        "[catalogs.local]\nwarehouse_location = 's3://lake/t'\n\
         [secrets.lake]\ntype = 's3'\nkey_id = 'a'\nsecret = 'hush'\n\
         endpoint = '127.0.0.1:{}'\nscope = ['s3://lake', 's3://gone']\n",
        s3.port
    );
    user.write("lakelet.toml", config);
    let report = user
        .run(&["doctor", "--format", "csv"])
        .failed(1, &["1 of 5 checks failed"]);
    assert_eq!(
        Vec::from_iter(report.lines()),
        [
            "subject,check,status,detail",
            "catalog local,metastore,ok,schemas: 1",
            "catalog local,default schema,ok,default",
            "catalog local,warehouse,ok,s3://lake/t can be listed",
            "secret lake,scope,ok,s3://lake/ can be listed",
            "secret lake,scope,failed,cannot list folder s3://gone/: cannot use s3://gone/ with \
             secret `lake`: the bucket does not exist",
        ]
    );
    std::fs::create_dir(user.path("s3/gone")).unwrap();
    user.run(&["doctor"]).succeeded();
}

#[tokio::test]
async fn a_public_bucket_gets_no_signature_and_a_paying_reader_says_so() {
    let (lake, s3) = lake_on_s3().await;
    let public = format!(
        "CREATE SECRET open (TYPE s3, ANONYMOUS true, SCOPE 's3://open', ENDPOINT '127.0.0.1:{}')",
        s3.port
    );
    lake.rows(&public).await;
    lake.rows(&secret(
        "payer",
        &s3,
        ", SCOPE 's3://paid', REQUESTER_PAYS true",
    ))
    .await;
    for (bucket, is_signed, pays) in [
        ("open", false, false),
        ("paid", true, true),
        ("lake", true, false),
    ] {
        lake.write(&format!("s3/{bucket}/t/f"), "1\n");
        numbers_at(&lake, bucket, &format!("s3://{bucket}/t")).await;
        assert_eq!(lake.rows(&format!("FROM {bucket}")).await, ["1"]);
        let sent = |it: super::double::Request| {
            ["authorization", "x-amz-request-payer"].map(|name| it.headers.contains_key(name))
        };
        assert_eq!(
            BTreeSet::from_iter(s3.requests().into_iter().map(sent)),
            [[is_signed, pays]].into()
        );
    }
}
