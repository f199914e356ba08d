//! Which objects live in a namespace.
//!
//! A kind that is not known here gets the default namespace. The agent asks its own API server, and drops the
//! namespace if the kind turns out to have none.

use std::collections::HashSet;

use fairlead_shared::{
    api::ObjectRef,
    content::Platform,
    json::{map_at, text},
    object::{CRD, ObjectId, group_of},
};
use serde_json::Value;

/// Kubernetes' own kinds that have no namespace, by group.
const CLUSTER_WIDE: &[(&str, &[&str])] = &[
    ("", &["Namespace", "Node", "PersistentVolume"]),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    ("certificates.k8s.io", &["CertificateSigningRequest", "ClusterTrustBundle"]),
    ("flowcontrol.apiserver.k8s.io", &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["IPAddress", "IngressClass", "ServiceCIDR"]),
    ("node.k8s.io", &["RuntimeClass"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    ("storage.k8s.io", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"]),
];

/// The cluster-wide kinds that a Bundle's own CRDs define, and those of the cluster if it is known.
pub struct Scopes(HashSet<(String, String)>);

impl Scopes {
    pub fn of<'a>(objects: impl Iterator<Item = &'a Value>, platform: Option<&Platform>) -> Self {
        let served = platform.into_iter().flat_map(|platform| &platform.apis).filter(|api| !api.namespaced);
        let served = served.map(|api| (group_of(&api.api_version).into(), api.kind.clone()));
        let specs = objects.filter(|object| ObjectId::of(object).is(CRD)).map(|crd| &crd["spec"]);
        let cluster_wide = specs.filter(|spec| spec["scope"] == "Cluster");
        Self(
            cluster_wide
                .map(|spec| (text(&spec["group"]).into(), text(&spec["names"]["kind"]).into()))
                .chain(served)
                .collect(),
        )
    }

    /// Gives an object the namespace that it will have.
    pub fn place(&self, object: &mut Value, default: &str) {
        let id = self.settle(ObjectId::of(object), default);
        let metadata = map_at(object, &["metadata"]);
        if id.namespace.is_empty() {
            metadata.remove("namespace");
        } else {
            metadata.insert("namespace".into(), id.namespace.into());
        }
    }

    /// Moves an object into a namespace, whichever it names. False if it can have none.
    pub fn force(&self, object: &mut Value, namespace: &str) -> bool {
        map_at(object, &["metadata"]).insert("namespace".into(), namespace.into());
        !self.settle(ObjectId::of(object), namespace).namespace.is_empty()
    }

    pub fn identify(&self, object: &ObjectRef, default: &str) -> ObjectId {
        let namespace = object.namespace.as_deref().unwrap_or_default();
        self.settle(ObjectId::new(&object.api_version, &object.kind, namespace, &object.name), default)
    }

    fn settle(&self, mut id: ObjectId, default: &str) -> ObjectId {
        let built_in = CLUSTER_WIDE.iter().any(|(group, kinds)| *group == id.group && kinds.contains(&&*id.kind));
        if built_in || self.0.contains(&(id.group.clone(), id.kind.clone())) {
            id.namespace.clear();
        } else if id.namespace.is_empty() {
            id.namespace = default.into();
        }
        id
    }
}
