//! The order of kinds within a component. Objects of one wave go in parallel, and removal goes in reverse.

use fairlead_shared::object::{CRD, Kind, NAMESPACE, ObjectId};

/// A kind of `*` stands for its whole group.
const WAVES: [&[Kind]; 6] = [
    &[NAMESPACE, CRD],
    // What limits pods, and what they refer to.
    &[
        ("", "ConfigMap"),
        ("", "LimitRange"),
        ("", "ResourceQuota"),
        ("", "ServiceAccount"),
        ("networking.k8s.io", "IngressClass"),
        ("networking.k8s.io", "NetworkPolicy"),
        ("node.k8s.io", "*"),
        ("rbac.authorization.k8s.io", "ClusterRole"),
        ("rbac.authorization.k8s.io", "Role"),
        ("scheduling.k8s.io", "*"),
        ("storage.k8s.io", "*"),
    ],
    // A binding needs its role, and a token its account.
    &[("", "PersistentVolume"), ("", "Secret"), ("", "Service"), ("rbac.authorization.k8s.io", "*")],
    &[("", "*"), ("apps", "*"), ("batch", "*")],
    // Everything that is not listed, so that a custom resource is removed while its operator still runs.
    &[],
    // Last, since until its server runs one of these can refuse every request that it covers.
    &[("admissionregistration.k8s.io", "*"), ("apiregistration.k8s.io", "*")],
];
const UNLISTED: usize = 4;

pub fn wave(id: &ObjectId) -> usize {
    let fits = |(group, kind): &Kind| *group == id.group && (*kind == "*" || *kind == id.kind);
    WAVES.iter().position(|wave| wave.iter().any(fits)).unwrap_or(UNLISTED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_comes_after_what_it_needs() {
        let order = [
            ("v1", "Namespace"),
            ("v1", "ServiceAccount"),
            ("v1", "Secret"),
            ("v1", "PersistentVolumeClaim"),
            ("example.com/v1", "Namespace"),
            ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
        ];
        let waves = order.map(|(api_version, kind)| wave(&ObjectId::new(api_version, kind, "", "x")));
        assert_eq!(waves, [0, 1, 2, 3, 4, 5]);
    }
}
