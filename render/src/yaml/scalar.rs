//! What a scalar means to kubectl, which reads YAML 1.1 with Go's rules for numbers and then turns it into JSON.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// The value of a scalar with this core tag, if it has one. Errors never quote the text, which may be a Secret's.
pub fn resolve(text: &str, is_plain: bool, tag: Option<&str>) -> Result<Value, &'static str> {
    let fits =
        |is_right: fn(&Value) -> bool| Some(plain(text)?).filter(is_right).ok_or("this value does not fit its tag");
    match tag {
        None if is_plain => plain(text),
        Some("bool") => fits(Value::is_boolean),
        Some("int" | "float") => fits(Value::is_number),
        Some("null") => fits(Value::is_null),
        Some("binary") => {
            let bytes =
                BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| "this !!binary is not base64")?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        _ => Ok(text.into()),
    }
}

fn plain(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ if [".nan", ".NaN", ".NAN"].contains(&text) || [".inf", ".Inf", ".INF"].contains(&unsigned(text)) => {
            return Err("JSON has no infinity or NaN: put it in quotes");
        }
        _ if text.starts_with('.') => float(text).unwrap_or_else(|| text.into()),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn integer(text: &str) -> Option<Value> {
    let body = unsigned(text).to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((body.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((&body, if body.starts_with('0') { 8 } else { 10 }));
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    let number = if text.starts_with('-') { -size } else { size };
    serde_json::Number::from_i128(number).map(Value::Number)
}

/// A whole number is one, however it was written: `1.0` is a valid count of replicas.
fn float(text: &str) -> Option<Value> {
    let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    let number: f64 = text.parse().ok().filter(|number: &f64| is_decimal && number.is_finite())?;
    Some(if number.fract() == 0.0 && number.abs() < i64::MAX as f64 { (number as i64).into() } else { number.into() })
}

/// A map's key as JSON has it.
pub fn key(key: Value) -> Result<String, &'static str> {
    match key {
        Value::String(text) => Ok(text),
        Value::Number(number) if number.is_f64() => Ok((number.as_f64().unwrap_or_default() as f32).to_string()),
        Value::Number(_) | Value::Bool(_) => Ok(key.to_string()),
        Value::Null => Err("a key cannot be null: put it in quotes"),
        Value::Array(_) | Value::Object(_) => Err("a key cannot be a map or a list. Is this an unrendered template?"),
    }
}
