//! The path and query of a request. Whatever goes into one is escaped, so a name stays a name.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path(String);

impl Path {
    /// A top-level path, such as `/version`.
    pub fn root(name: &str) -> Self {
        Self(String::new()).join(name)
    }

    /// Where a group's version is served.
    pub fn api(api_version: &str) -> Self {
        match api_version.split_once('/') {
            Some((group, version)) => Self::root("apis").join(group).join(version),
            None => Self::root("api").join(api_version),
        }
    }

    /// The objects of a kind in one namespace, or in all if `namespace` is empty.
    pub fn collection(api_version: &str, plural: &str, namespace: &str) -> Self {
        match namespace {
            "" => Self::api(api_version).join(plural),
            _ => Self::api(api_version).join("namespaces").join(namespace).join(plural),
        }
    }

    pub fn join(mut self, segment: &str) -> Self {
        self.0.push('/');
        self.0.extend(utf8_percent_encode(segment, ESCAPED));
        self
    }

    pub fn query(mut self, key: &str, value: &str) -> Self {
        self.0.extend([if self.0.contains('?') { "&" } else { "?" }, key, "="]);
        self.0.extend(utf8_percent_encode(value, ESCAPED));
        self
    }

    pub fn labels(self, selector: &str) -> Self {
        self.query("labelSelector", selector)
    }

    /// Narrows a collection to one object, which is how a single object is watched.
    pub fn named(self, name: &str) -> Self {
        self.query("fieldSelector", &format!("metadata.name={name}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_segment() {
        let path = Path::collection("apps/v1", "deployments", "a/b").join("x?y#z").query("k", "a&b=c");
        assert_eq!(path.as_str(), "/apis/apps/v1/namespaces/a%2Fb/deployments/x%3Fy%23z?k=a%26b%3Dc");
    }
}
