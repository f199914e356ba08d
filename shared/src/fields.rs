//! Who set which field of an object, read from its `managedFields`, and how two versions of an object differ.
//!
//! The API server records each manager's fields as a tree whose keys are `f:name` for a field, `k:{…}` for the list
//! item with those keys, and `v:…` for a member of a set. Walking that tree beside the object compares lists as the
//! server merges them, without our knowing any schema.

use serde_json::{Map, Value};

use crate::json::{self, items, text};

/// The keys from the root of a field set to one of its members.
pub type FieldPath = Vec<String>;

static NOTHING: Value = Value::Null;

/// One entry of `managedFields`.
#[derive(Clone, Copy, Debug)]
pub struct Manager<'a>(&'a Value);

impl<'a> Manager<'a> {
    pub fn all(object: &'a Value) -> impl Iterator<Item = Self> {
        items(&object["metadata"]["managedFields"]).iter().map(Self)
    }

    /// The fields that `name` owns by server-side apply.
    pub fn applied(object: &'a Value, name: &str) -> &'a Value {
        Self::all(object).find(|manager| manager.is_applier(name)).map_or(&NOTHING, Self::fields)
    }

    pub fn is_applier(self, name: &str) -> bool {
        self.name() == name && self.0["operation"] == "Apply" && self.subresource().is_empty()
    }

    pub fn name(self) -> &'a str {
        text(&self.0["manager"])
    }

    pub fn subresource(self) -> &'a str {
        text(&self.0["subresource"])
    }

    pub fn time(self) -> Option<jiff::Timestamp> {
        text(&self.0["time"]).parse().ok()
    }

    pub fn fields(self) -> &'a Value {
        &self.0["fieldsV1"]
    }

    pub fn owns(self, path: &[String]) -> bool {
        contains(self.fields(), path)
    }
}

/// Whether a field set has this path, or anything below it.
pub fn contains(fields: &Value, path: &[String]) -> bool {
    path.iter().try_fold(fields, |fields, key| fields.get(key)).is_some()
}

/// Removes a path and all below it from a field set, and any parent that this leaves empty.
pub fn remove(fields: &mut Value, path: &[String]) -> bool {
    let (Some(map), Some((key, rest))) = (fields.as_object_mut(), path.split_first()) else { return false };
    if rest.is_empty() {
        return map.remove(key).is_some();
    }
    let removed = map.get_mut(key).is_some_and(|child| remove(child, rest));
    if removed && map[key].as_object().is_some_and(Map::is_empty) {
        map.remove(key);
    }
    removed
}

/// The children of a field set's node. `.` only says that the node itself is a member.
pub fn children(fields: &Value) -> impl Iterator<Item = (&String, &Value)> {
    fields.as_object().into_iter().flatten().filter(|(key, _)| *key != ".")
}

/// Follows one key of a field set into an object, giving the step of the JSON pointer and the value.
pub fn descend<'a>(value: &'a Value, key: &str) -> Option<(String, &'a Value)> {
    let (kind, rest) = key.split_once(':')?;
    if kind == "f" {
        return value.get(rest).map(|child| (json::step(rest), child));
    }
    let wanted: Value = serde_json::from_str(rest).ok()?;
    let index = match kind {
        "k" => {
            let keys = wanted.as_object()?;
            let exact = |item: &Value| keys.iter().all(|(key, value)| item.get(key) == Some(value));
            // A manifest may leave out a key that has a default, such as a port's protocol.
            let defaulted = |item: &Value| {
                keys.keys().any(|key| item.get(key).is_some())
                    && keys.iter().all(|(key, value)| item.get(key).is_none_or(|found| found == value))
            };
            items(value).iter().position(exact).or_else(|| items(value).iter().position(defaulted))?
        }
        "v" => items(value).iter().position(|item| *item == wanted)?,
        _ => wanted.as_u64()? as usize,
    };
    value.get(index).map(|item| (format!("/{index}"), item))
}

/// The JSON pointer of a path in this object, and the value there.
pub fn resolve<'a>(object: &'a Value, path: &[String]) -> Option<(String, &'a Value)> {
    path.iter().try_fold((String::new(), object), |(pointer, value), key| {
        descend(value, key).map(|(step, child)| (pointer + &step, child))
    })
}

/// What [`walk`] is to do after a node.
pub enum Visit {
    Children,
    Skip,
}

/// Visits each node of a field set, with its path and whether it is a leaf.
pub fn walk(fields: &Value, visit: &mut impl FnMut(&[String], bool) -> Visit) {
    fn below(fields: &Value, path: &mut FieldPath, visit: &mut impl FnMut(&[String], bool) -> Visit) {
        for (key, child) in children(fields) {
            path.push(key.clone());
            if let Visit::Children = visit(path, children(child).next().is_none()) {
                below(child, path, visit);
            }
            path.pop();
        }
    }
    below(fields, &mut Vec::new(), visit);
}

/// One field whose value is not what it should be.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub path: FieldPath,
    /// Into the live object if the field is there, or else into the wanted one.
    pub pointer: String,
    pub wanted: Option<Value>,
    pub found: Option<Value>,
}

/// Where `live` differs from `wanted` in the fields that `manager` applied to `wanted`.
///
/// Both are objects as the server stores them, so defaults and rewritten values are the same on each side.
pub fn differences(wanted: &Value, live: &Value, manager: &str) -> Vec<Difference> {
    let mut found = Vec::new();
    let sides = Sides { wanted: Some(wanted), live: Some(live), still_ours: Some(Manager::applied(live, manager)) };
    compare(Manager::applied(wanted, manager), sides, &mut Vec::new(), "", &mut found);
    found
}

#[derive(Clone, Copy)]
struct Sides<'a> {
    wanted: Option<&'a Value>,
    live: Option<&'a Value>,
    still_ours: Option<&'a Value>,
}

fn compare(fields: &Value, parent: Sides, path: &mut FieldPath, pointer: &str, found: &mut Vec<Difference>) {
    for (key, child) in children(fields) {
        let wanted = parent.wanted.and_then(|value| descend(value, key));
        let live = parent.live.and_then(|value| descend(value, key));
        let Some(step) = live.as_ref().or(wanted.as_ref()).map(|(step, _)| step.clone()) else { continue };
        let sides = Sides {
            wanted: wanted.map(|(_, value)| value),
            live: live.map(|(_, value)| value),
            still_ours: parent.still_ours.and_then(|ours| ours.get(key)),
        };
        if sides.wanted == sides.live {
            continue;
        }
        let pointer = format!("{pointer}{step}");
        path.push(key.clone());
        let is_leaf = children(child).next().is_none();
        let is_missing_item = sides.live.is_none() && !key.starts_with("f:");
        // To apply an empty map or list is to own it, and not what others then put into it.
        let is_container = sides.wanted.is_none_or(|wanted| wanted.is_object() || *wanted == Value::Array(Vec::new()));
        if !is_leaf && !is_missing_item {
            compare(child, sides, path, &pointer, found);
        } else if is_missing_item || !(is_container && sides.still_ours.is_some()) {
            let (wanted, live) = (sides.wanted.cloned(), sides.live.cloned());
            found.push(Difference { path: path.clone(), pointer, wanted, found: live });
        }
        path.pop();
    }
}

/// What `other` has put into `live` beyond the field set `ours`, each addition at its topmost node that `stays`
/// has nothing in. `stays` lists the field sets of managers whose additions are welcome.
pub fn additions(live: &Value, other: Manager, ours: &Value, stays: &[&Value]) -> Vec<Difference> {
    let mut found = Vec::new();
    walk(other.fields(), &mut |path, is_leaf| {
        let shared = contains(ours, path) || stays.iter().any(|fields| contains(fields, path));
        let Some((pointer, value)) = resolve(live, path) else { return Visit::Skip };
        if shared || !is_leaf && (value.is_array() || is_bag(path)) {
            return Visit::Children;
        }
        found.push(Difference { path: path.to_vec(), pointer, wanted: None, found: Some(value.clone()) });
        Visit::Skip
    });
    found
}

/// Whether a path leads to a map whose members have nothing to do with each other: labels, annotations, or anything at
/// the top of an object, such as `data`. Deeper maps stand or fall as a whole, like a probe and its defaults.
pub fn is_bag(path: &[String]) -> bool {
    path.len() == 1 || path.last().is_some_and(|key| key == "f:labels" || key == "f:annotations")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn object(spec: Value, managers: &[(&str, Value)]) -> Value {
        let entry = |(name, fields): &(&str, Value)| json!({"manager": name, "operation": if *name == "us" { "Apply" } else { "Update" }, "fieldsV1": {"f:spec": fields}});
        json!({"metadata": {"managedFields": managers.iter().map(entry).collect::<Vec<_>>()}, "spec": spec})
    }

    fn ours() -> Value {
        json!({"f:containers": {r#"k:{"name":"web"}"#: {".": {}, "f:name": {}, "f:image": {}, "f:resources": {}}}})
    }

    fn wanted() -> Value {
        object(json!({"containers": [{"name": "web", "image": "v1", "resources": {}}]}), &[("us", ours())])
    }

    fn pointers(differences: &[Difference]) -> Vec<&str> {
        differences.iter().map(|difference| difference.pointer.as_str()).collect()
    }

    #[test]
    fn list_items_are_matched_by_key_and_not_by_position() {
        let containers = json!([{"name": "sidecar", "image": "s"}, {"name": "web", "image": "v2", "resources": {}}]);
        let found = differences(&wanted(), &object(json!({"containers": containers}), &[]), "us");
        assert_eq!(pointers(&found), ["/spec/containers/1/image"]);
        assert_eq!((&found[0].wanted, &found[0].found), (&Some(json!("v1")), &Some(json!("v2"))));
    }

    #[test]
    fn a_missing_item_is_one_difference() {
        let found = differences(&wanted(), &object(json!({"containers": []}), &[]), "us");
        assert_eq!(pointers(&found), ["/spec/containers/0"]);
    }

    #[test]
    fn filling_a_map_that_we_applied_empty_is_an_addition_and_no_difference() {
        let container = json!({"name": "web", "image": "v1", "resources": {"limits": {"cpu": "1"}}});
        let theirs = json!({"f:containers": {r#"k:{"name":"web"}"#: {"f:resources": {"f:limits": {"f:cpu": {}}}}}});
        let live = object(json!({"containers": [container]}), &[("us", ours()), ("them", theirs)]);
        assert_eq!(differences(&wanted(), &live, "us"), []);
        let them = Manager::all(&live).last().unwrap();
        let added = additions(&live, them, Manager::applied(&live, "us"), &[]);
        assert_eq!(pointers(&added), ["/spec/containers/0/resources/limits"]);
    }

    #[test]
    fn removing_a_path_leaves_no_empty_parent_that_would_read_as_a_member() {
        let mut fields = json!({"f:data": {"f:a": {}}, "f:type": {}});
        assert!(remove(&mut fields, &["f:data".into(), "f:a".into()]));
        assert_eq!(fields, json!({"f:type": {}}));
    }
}
