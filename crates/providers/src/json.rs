//! Reading a provider's JSON, in which any field may be missing or of another type.

use serde_json::Value;

/// A string field, or nothing.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list field, or nothing.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A token count. Its range is one that sums cannot overflow.
pub(crate) fn count(value: &Value) -> Option<u64> {
    value.as_u64().filter(|count| u32::try_from(*count).is_ok())
}

/// An HTTP status that reports an error.
pub(crate) fn error_status(value: &Value) -> Option<u16> {
    value.as_u64()?.try_into().ok().filter(|status| (400..600).contains(status))
}
