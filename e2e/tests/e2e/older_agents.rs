//! What a hub tells an agent of release 0.1.0, which names no capability and refuses any term that it does not know.

use fairlead_e2e::{Caller, Workspace, shared_hub};
use fairlead_proto::{Greeting, Hello, HubMessage, Order, hub_message::Body};
use serde_json::{Value, json};
use tonic::Streaming;

use crate::scene::*;

async fn next_terms(stream: &mut Streaming<HubMessage>, bundle: &str) -> Value {
    loop {
        let message = tokio::time::timeout(20 * A_WHILE, stream.message()).await.expect("an order should come");
        if let Some(Body::Order(Order { bundle: ordered, terms, .. })) = message.unwrap().unwrap().body
            && ordered == bundle
        {
            return serde_json::from_slice(&terms).unwrap();
        }
    }
}

#[tokio::test]
async fn an_older_agent_gets_only_terms_that_it_knows_and_none_bolder_than_the_present_policy() {
    let workspace = Workspace::new(shared_hub().await, "older-agent").await;
    let caller = Caller::join(workspace.hub, &workspace.token(&[]).await, EDGE).await;
    let greeting = Some(Greeting { capabilities: Vec::new(), ..Greeting::ours() });
    let (_sender, mut stream) = caller.open(Hello { greeting, ..caller.hello() }).await.unwrap();
    let spec = json!({"targets": [{"clusterName": EDGE}], "resources": [config_map("a", "1")]});
    for bundle in ["plain", "kept"] {
        workspace.put(bundle, spec.clone()).await;
        assert_eq!(next_terms(&mut stream, bundle).await, json!({}));
    }
    workspace.hub.plane.delete(&workspace.path("bundles", "plain")).await;
    assert_eq!(next_terms(&mut stream, "plain").await, json!({}));

    workspace.put("kept", with(with(spec, "/paused", true), "/policy/onRemove", "Keep")).await;
    let held = next_terms(&mut stream, "kept").await;
    assert_eq!(Vec::from_iter(held.as_object().unwrap().keys()), ["keepAll"]);
    workspace.hub.plane.delete(&workspace.path("bundles", "kept")).await;
    assert_eq!(next_terms(&mut stream, "kept").await, json!({"abandon": true}));
}
