//! What a visitor has chosen, which is all in the page's query.

use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Route {
    /// Part of a cluster's name, or a selector of labels.
    pub clusters: String,
    /// Part of a Bundle's name.
    pub bundles: String,
    /// Only the clusters whose row is the same as this one's, each by itself.
    pub like: String,
    pub page: usize,
    /// What is being inspected.
    pub bundle: String,
    pub cluster: String,
}

impl Route {
    pub fn href(&self) -> String {
        let page = if self.page > 0 { self.page.to_string() } else { String::new() };
        let Self { clusters, bundles, like, bundle, cluster, .. } = self;
        let all = [
            ("clusters", clusters),
            ("bundles", bundles),
            ("like", like),
            ("page", &page),
            ("bundle", bundle),
            ("cluster", cluster),
        ];
        let given = all.into_iter().filter(|(_, value)| !value.is_empty());
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish())
    }

    pub fn inspecting(&self, bundle: &str, cluster: &str) -> String {
        Self { bundle: bundle.into(), cluster: cluster.into(), ..self.clone() }.href()
    }
}
