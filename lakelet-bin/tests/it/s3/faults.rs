//! A store that fails gives the right answer, or an error that says how it failed.

use super::double::{Fault, Request};
use super::{TABLES, lake_on_s3, numbers_at, secret};

#[tokio::test(flavor = "multi_thread")]
async fn every_format_is_read_rightly_through_faults() {
    let (lake, s3) = lake_on_s3().await;
    s3.fail(|_, number| match number % 16 {
        1 => Some(Fault::BreakOffInBody),
        5 => Some(Fault::Refuse(503, "SlowDown")),
        9 => Some(Fault::HangUp),
        13 => Some(Fault::Refuse(429, "TooManyRequests")),
        _ => None,
    });
    for (fixture, options) in TABLES {
        let folder = format!("lake/50%25 #?+é/{fixture}");
        lake.copy_fixture(fixture, &format!("s3/{folder}"));
        let mut answers = Vec::new();
        for root in ["${SCRATCH}/s3/", "s3a://", "cosn://"] {
            let options = options.replace("{}", &format!("{root}{folder}"));
            let script = format!(
                "DROP TABLE IF EXISTS t; CREATE EXTERNAL TABLE t {options}; SELECT * FROM t"
            );
            let mut rows = lake.rows(&script).await;
            rows.sort();
            answers.push(rows);
        }
        assert!(!answers[0].is_empty(), "{fixture}");
        assert!(
            answers.iter().all(|rows| *rows == answers[0]),
            "{fixture}: {answers:?}"
        );
    }
}

#[tokio::test]
async fn a_refusal_says_which_it_is_and_names_the_secret_but_not_its_keys() {
    let (lake, s3) = lake_on_s3().await;
    lake.write("s3/lake/t/f", "1\n");
    numbers_at(&lake, "t", "s3://lake/t").await;
    // The first starts with a listing, and the second with a HEAD, whose answer has no body.
    let statements = [
        "SELECT * FROM t",
        "CREATE EXTERNAL TABLE i WITH (format = 'iceberg', metadata_location = 's3://lake/v1.metadata.json')",
        "CREATE EXTERNAL TABLE d WITH (format = 'delta', location = 's3://lake/d')",
        "CREATE EXTERNAL TABLE p WITH (format = 'paimon', location = 's3://lake/p')",
        "COPY (SELECT 1) TO 's3://lake/one.csv'",
    ];
    for (status, code, expected) in [
        (403, "InvalidAccessKeyId", "the key id is unknown"),
        (403, "SignatureDoesNotMatch", "does not go with the key id"),
        (400, "ExpiredToken", "the keys have expired"),
        (403, "AccessDenied", "access is denied"),
        (404, "NoSuchBucket", "the bucket does not exist"),
        (400, "SomethingNew", "the store answered SomethingNew"),
    ] {
        s3.fail(move |_, _| Some(Fault::Refuse(status, code)));
        for statement in statements {
            let error = lake.error(statement).await;
            assert!(
                error.contains(expected) && error.contains("secret `main`"),
                "{error}"
            );
            assert!(
                !error.contains("hush") && !error.contains("main-id"),
                "{error}"
            );
        }
    }
    s3.fail(|_, _| {
        Some(Fault::Redirect {
            region: "eu-west-3",
        })
    });
    let error = lake.error("SELECT * FROM t").await;
    assert!(
        error.contains("the region is wrong: the bucket is in eu-west-3"),
        "{error}"
    );
}

#[tokio::test]
async fn a_listing_that_is_denied_halfway_is_an_error() {
    let (lake, s3) = lake_on_s3().await;
    (0..150).for_each(|n| lake.write(&format!("s3/lake/t/{n}"), "1\n"));
    numbers_at(&lake, "t", "s3://lake/t").await;
    assert_eq!(lake.rows("SELECT sum(n) FROM t").await, ["150"]);
    s3.fail(|request, _| {
        let is_later_page = request.query.contains_key("continuation-token");
        is_later_page.then_some(Fault::Refuse(403, "AccessDenied"))
    });
    let error = lake.error("SELECT sum(n) FROM t").await;
    assert!(error.contains("cannot list folder s3://lake/t"), "{error}");
}

#[tokio::test]
async fn a_page_that_is_no_whole_listing_is_an_error() {
    let (lake, s3) = lake_on_s3().await;
    lake.write("s3/lake/t/f", "1\n");
    numbers_at(&lake, "t", "s3://lake/t").await;
    for (page, expected) in [
        (
            "<html><body>Down for maintenance</body></html>",
            "a page that is not the store's",
        ),
        (
            "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
            "cut the listing short",
        ),
        (
            "<ListBucketResult><NextContinuationToken>1</NextContinuationToken></ListBucketResult>",
            "goes round in a circle",
        ),
        (
            "<ListBucketResult><Contents><Key>other/f</Key><Size>2</Size>\
             <LastModified>2026-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>",
            "files of another folder",
        ),
    ] {
        s3.fail(move |request, _| request.is_listing().then_some(Fault::Page(page)));
        let error = lake.error("SELECT count(*) FROM t").await;
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_bucket_is_followed_to_its_region_once() {
    let (lake, s3) = lake_on_s3().await;
    let is_signed_right =
        |request: &Request| request.headers["authorization"].contains("/eu-west-3/");
    s3.fail(move |request, _| {
        (!is_signed_right(request)).then_some(Fault::Redirect {
            region: "eu-west-3",
        })
    });
    lake.rows("CREATE TABLE t WITH (location = 's3://lake/t') AS SELECT 7 AS n")
        .await;
    assert_eq!(lake.rows("SELECT * FROM t").await, ["7"]);
    let requests = s3.requests();
    assert_eq!(
        requests
            .iter()
            .filter(|request| !is_signed_right(request))
            .count(),
        1
    );
}

#[tokio::test]
async fn one_missing_file_among_many_fails_the_query() {
    let (lake, s3) = lake_on_s3().await;
    (0..40).for_each(|n| lake.write(&format!("s3/lake/t/{n}"), "1\n"));
    numbers_at(&lake, "t", "s3://lake/t").await;
    s3.fail(|request, _| (request.path == "lake/t/27").then_some(Fault::Refuse(404, "NoSuchKey")));
    let error = lake.error("SELECT sum(n) FROM t").await;
    assert!(error.contains("cannot read file s3://lake/t/27"), "{error}");
}

#[tokio::test]
async fn a_store_that_keeps_failing_is_given_up_on() {
    let (lake, s3) = lake_on_s3().await;
    lake.write("s3/lake/t/f", "1\n");
    numbers_at(&lake, "t", "s3://lake/t").await;
    s3.requests();
    s3.fail(|_, _| Some(Fault::Refuse(500, "InternalError")));
    let error = lake.error("SELECT * FROM t").await;
    assert!(error.contains("is overloaded or failing"), "{error}");
    assert_eq!(s3.requests().len(), 10);
}

#[tokio::test]
async fn an_unreachable_endpoint_is_named() {
    let (lake, mut s3) = lake_on_s3().await;
    // Bound, so that nothing else takes the port, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    s3.port = closed.local_addr().unwrap().port();
    lake.rows(&secret("main", &s3, "")).await;
    numbers_at(&lake, "t", "s3://lake/t").await;
    let error = lake.error("SELECT * FROM t").await;
    let expected = format!("cannot reach the endpoint http://127.0.0.1:{}", s3.port);
    assert!(
        error.contains(&expected) && error.contains("secret `main`"),
        "{error}"
    );
}
