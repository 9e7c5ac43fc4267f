//! Failures, from the many shapes in which HTTP servers report them.

use std::error::Error;
use std::time::{Duration, SystemTime};

use depute_protocol::FailureClass;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::json::error_status;
use crate::{Failure, classify};

/// No response came.
pub(super) fn unsent(error: reqwest::Error, address: &str) -> Failure {
    let class = if error.is_timeout() { FailureClass::Timeout } else { FailureClass::Unreachable };
    Failure::new(class, format!("no response from {address}: {}", cause(error)))
}

/// The innermost cause, which is the one that says something, and never holds the URL.
pub(super) fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut inner: &dyn Error = &error;
    while let Some(source) = inner.source() {
        inner = source;
    }
    inner.to_string()
}

/// The reply broke off. Unlike one that reached the output limit, it may well be whole next time.
pub(super) fn dropped(how: &str) -> Failure {
    Failure::new(FailureClass::CutOff, format!("the reply broke off: {how}"))
        .retried(true)
        .with_remedy("try again; if it repeats, check the server and any proxy on the way")
}

pub(super) fn too_large(limit: usize) -> Failure {
    Failure::new(FailureClass::BadOutput, format!("the response is over {} KiB", limit >> 10))
}

/// The status was not a success.
pub(super) fn rejected(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Failure {
    let code = status.as_u16();
    if status.is_redirection() {
        let message = format!("HTTP {code}: a redirect, which could take the key to another host");
        return Failure::new(FailureClass::BadRequest, message)
            .with_remedy("set `base_url` to the final address");
    }
    let said = match serde_json::from_slice::<Value>(body) {
        Ok(Value::Array(list)) if !list.is_empty() => describe(&list[0]),
        Ok(json) => describe(&json),
        Err(_) if body.is_empty() || body.starts_with(b"<") => {
            status.canonical_reason().unwrap_or("no message").to_owned()
        }
        Err(_) => String::from_utf8_lossy(body).into_owned(),
    };
    let mut failure = Failure::reported(Some(code), format!("HTTP {code}: {said}"));
    let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
    failure.retry_after = header("retry-after-ms")
        .and_then(|millis| seconds(millis).map(|wait| wait / 1000))
        .or_else(|| header("retry-after").and_then(retry_after));
    failure.retry = header("x-should-retry").and_then(|value| value.parse().ok());
    // OpenRouter's way to say that too many requests are holding credit at once.
    if code == 402 && failure.retry_after.is_some_and(|wait| wait <= Duration::from_secs(60)) {
        failure.class = FailureClass::RateLimit;
    }
    failure
}

fn retry_after(value: &str) -> Option<Duration> {
    seconds(value).or_else(|| {
        let date = httpdate::parse_http_date(value).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

fn seconds(value: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(value.parse().ok()?).ok()
}

/// The error in a body or an event that came with status 200, if it holds one.
pub(super) fn inside(json: &Value) -> Option<Failure> {
    let holders = [json, &json["response"], &json["choices"][0]];
    holders.into_iter().find(|it| !it["error"].is_null() || it["type"] == "error").map(after_ok)
}

/// The data of an event that is named `error`, whatever its shape.
pub(super) fn announced(data: &str) -> Failure {
    after_ok(&serde_json::from_str(data).unwrap_or_else(|_| data.into()))
}

fn after_ok(holder: &Value) -> Failure {
    let said = describe(holder);
    // The request was accepted, so an error that says nothing more is the server's own.
    let class = classify(error_status(&holder["error"]["code"]), &said);
    Failure::new(class.unwrap_or(FailureClass::Overload), said)
}

/// An error's message, followed by the codes that tell its class.
fn describe(holder: &Value) -> String {
    let error = if holder["error"].is_null() { holder } else { &holder["error"] };
    let message = [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str);
    let Some(message) = message else { return error.to_string() };
    let codes = [&error["type"], &error["code"], &error["status"], &error["details"]["error_code"]];
    let mut codes: Vec<_> =
        codes.into_iter().filter_map(Value::as_str).filter(|code| *code != "error").collect();
    codes.dedup();
    if codes.is_empty() { message.to_owned() } else { format!("{message} ({})", codes.join(", ")) }
}
