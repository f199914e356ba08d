//! What a chart's `lookup` may name on the member.

use serde_json::json;

use crate::scene::*;

#[tokio::test]
async fn a_namespace_or_object_named_proxy_or_watch_is_looked_up_like_any_other() {
    for name in ["proxy", "watch"] {
        let scene = Scene::new(name).await;
        scene.kubectl_apply(&config_map(name, "found")).await;
        let lookup = r#"key: '{{ (lookup "v1" "ConfigMap" .Release.Namespace .Release.Namespace).data.key }}'"#;
        scene.apply(chart(json!({})), &[CHART, ("templates/a.yaml", &template("a", &[lookup]))]).await;
        scene.app_reaches("Ready").await;
        assert_eq!(scene.live("configmaps/a").await["data"]["key"], "found");
    }
}
