//! CEL expressions over an object, for health rules and templates.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::Value;

pub const MAX_LENGTH: usize = 1024;
/// Of brackets, and of chained operators. The parser takes a lot of stack for each level.
const MAX_DEPTH: u16 = 32;
const DEADLINE: Duration = Duration::from_millis(250);

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

/// A condition on an object. The object's top-level fields are its variables.
pub struct Rule(IdedExpr);

impl Rule {
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_LENGTH {
            return Err(format!("the expression has {} bytes; the limit is {MAX_LENGTH}", source.len()));
        }
        let parsed = ENV.parser().max_recursion_depth(MAX_DEPTH).parse(source);
        parsed.map(Self).map_err(|errors| errors.to_string().lines().next().unwrap_or_default().into())
    }

    /// The expression's value, with one variable. A missing key is an error.
    pub fn evaluate(&self, name: &str, variable: &Value) -> Result<Value, String> {
        let value = self.run([(name, variable)].into_iter()).map_err(|error| error.to_string())?;
        value.json().map_err(|_| "the expression gives something that JSON cannot hold".into())
    }

    fn run<'a>(&self, variables: impl Iterator<Item = (&'a str, &'a Value)>) -> Result<cel::Value, ExecutionError> {
        let started = Instant::now();
        let late = move || started.elapsed() > DEADLINE;
        let mut context = Context::with_env(ENV.clone());
        context.set_interrupt(&late);
        variables.for_each(|(name, value)| context.add_variable_from_value(name, convert(value)));
        context.resolve(&self.0)
    }

    /// Whether the rule holds. It does not while a field that it reads is missing, since a status starts out empty.
    pub fn holds(&self, object: &Value) -> Result<bool, String> {
        let empty = Value::Object(Default::default());
        let fields = object.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value));
        match self.run([("spec", &empty), ("status", &empty)].into_iter().chain(fields)) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("the expression gives neither true nor false".into()),
            Err(ExecutionError::NoSuchKey(_)) => Ok(false),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// The library's own conversion makes positive numbers unsigned, and `status.count + 1` would then have no overload.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, value)| (key.clone(), convert(value)));
            entries.collect::<std::collections::HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn holds(source: &str, object: Value) -> Result<bool, String> {
        Rule::compile(source)?.holds(&object)
    }

    #[test]
    fn a_rule_reads_the_objects_fields() {
        let object = json!({"spec": {"want": 3}, "status": {"phase": "Up", "have": 2, "parts": [{"ok": true}]}});
        assert_eq!(holds("status.phase == 'Up' && status.have + 1 == spec.want", object.clone()), Ok(true));
        assert_eq!(holds("status.parts.all(p, !p.ok)", object), Ok(false));
    }

    #[test]
    fn a_missing_field_is_false_but_a_misspelt_variable_is_an_error() {
        assert_eq!(holds("status.phase == 'Up'", json!({})), Ok(false));
        assert!(holds("stats.phase == 'Up'", json!({})).unwrap_err().contains("stats"));
    }

    #[test]
    fn hostile_expressions_end_without_a_crash() {
        assert!(holds(&format!("{}true{}", "(".repeat(400), ")".repeat(400)), json!({})).is_err());
        assert!(holds(&format!("{}1 > 0", "1+".repeat(500)), json!({})).is_err());
        assert!(holds(&format!("{}1{}", "[')',".repeat(160), "]".repeat(160)), json!({})).is_err());
        assert_eq!(holds(&format!("{}true{}", "(".repeat(32), ")".repeat(32)), json!({})), Ok(true));
        let endless = "spec.a.all(x, spec.a.all(y, spec.a.all(z, true)))";
        assert!(holds(endless, json!({"spec": {"a": vec![0; 2000]}})).is_err());
    }
}
