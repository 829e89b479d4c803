//! Keeps web pages from making calls. Any page can send a plain POST to a port on loopback.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, ORIGIN};
use http::{StatusCode, Version};

/// A page cannot send gRPC's content type to another origin, and cannot leave out `Origin`.
pub(crate) async fn keep_out(request: Request, next: Next) -> Response {
    let content_type = request.headers().get(CONTENT_TYPE);
    let is_grpc = (content_type
        .and_then(|value| value.as_bytes().strip_prefix(b"application/grpc")))
    .is_some_and(|rest| matches!(rest, [] | [b'+' | b';', ..]));
    let status = if !is_grpc {
        StatusCode::UNSUPPORTED_MEDIA_TYPE
    } else if request.headers().contains_key(ORIGIN) {
        StatusCode::FORBIDDEN
    } else if request.version() != Version::HTTP_2 {
        StatusCode::HTTP_VERSION_NOT_SUPPORTED
    } else {
        return next.run(request).await;
    };
    (status, "only gRPC over HTTP/2 is served, and no web page\n").into_response()
}
