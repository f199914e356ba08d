//! The rules for widely used custom kinds, as data. [`super::signs`] reads them.
//!
//! A kind is `failed` only by a state that its controller does not leave by itself, since a failure may roll a revision
//! back. A route whose Service comes a moment later, say, is only `waiting`.

use super::signs::{
    KindRule, Parts,
    Selector::{Family, Having, Kinds},
    Sign::{Differ, Field, IsFalse, IsTrue, NotTrue, Present, Reason},
    Signs,
};

const GATEWAY_API: &str = "gateway.networking.k8s.io";
const ARGO: &str = "argoproj.io";
const CLOUD_NATIVE_PG: &str = "postgresql.cnpg.io";
const OLM: &str = "operators.coreos.com";
const PHASE: &str = "/status/phase";

const ATTACHED: Signs = Signs {
    waiting: &[NotTrue("Accepted"), NotTrue("ResolvedRefs"), NotTrue("Programmed")],
    ready: &[&[IsTrue("Accepted")]],
    ..Signs::NONE
};

/// The first that selects an object counts.
pub const RULES: &[KindRule] = &[
    KindRule {
        selectors: &[Kinds(GATEWAY_API, &["GatewayClass"])],
        signs: Signs { ready: &[&[IsTrue("Accepted")]], ..Signs::NONE },
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds(GATEWAY_API, &["Gateway", "ListenerSet"])],
        signs: Signs { ready: &[&[IsTrue("Accepted"), IsTrue("Programmed")]], ..ATTACHED },
        parts: Some(Parts {
            noun: "listener",
            reports: "/status/listeners",
            reference: "",
            expected: None,
            signs: Signs { ready: &[], ..ATTACHED },
        }),
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds(GATEWAY_API, &["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"])],
        parts: Some(Parts {
            noun: "parent",
            reports: "/status/parents",
            reference: "/parentRef",
            expected: Some("/spec/parentRefs"),
            signs: ATTACHED,
        }),
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds(GATEWAY_API, &["BackendTLSPolicy"])],
        parts: Some(Parts {
            noun: "ancestor",
            reports: "/status/ancestors",
            reference: "/ancestorRef",
            expected: None,
            signs: ATTACHED,
        }),
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds(ARGO, &["Rollout"])],
        paused: &[Field("/spec/paused", "true")],
        signs: Signs {
            failed: &[
                Field(PHASE, "Degraded"),
                IsTrue("InvalidSpec"),
                Reason("Progressing", "RolloutAborted"),
                Reason("Progressing", "ProgressDeadlineExceeded"),
            ],
            waiting: &[Differ(
                "/status/workloadObservedGeneration",
                "/metadata/annotations/rollout.argoproj.io~1workload-generation",
            )],
            ready: &[
                &[Field(PHASE, "Healthy")],
                // Before version 1.0 there was no phase.
                &[Field(PHASE, ""), IsTrue("Available"), Reason("Progressing", "NewReplicaSetAvailable")],
            ],
        },
        detail: Some("/status/message"),
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds(ARGO, &["AnalysisRun", "Experiment"])],
        signs: Signs {
            failed: &[Field(PHASE, "Failed"), Field(PHASE, "Error")],
            ready: &[&[Field(PHASE, "Successful")]],
            ..Signs::NONE
        },
        detail: Some("/status/message"),
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds(CLOUD_NATIVE_PG, &["Cluster"])],
        paused: &[
            Field("/metadata/annotations/cnpg.io~1hibernation", "on"),
            Field("/metadata/annotations/cnpg.io~1reconciliationLoop", "disabled"),
        ],
        signs: Signs {
            failed: &[
                Field(PHASE, "Cluster is unrecoverable and needs manual intervention"),
                Field(PHASE, "Cluster is in an unrecoverable state, needs manual intervention"),
            ],
            // It has no observedGeneration, so only these show that a healthy phase is about an earlier spec.
            waiting: &[
                Differ("/status/readyInstances", "/spec/instances"),
                Differ("/status/image", "/spec/imageName"),
                IsFalse("Ready"),
            ],
            ready: &[&[Field(PHASE, "Cluster in healthy state")]],
        },
        detail: Some("/status/phaseReason"),
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds("monitoring.coreos.com", &["Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"])],
        paused: &[Field("/spec/paused", "true")],
        signs: Signs { waiting: &[NotTrue("Reconciled")], ready: &[&[IsTrue("Available")]], ..Signs::NONE },
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds("pkg.crossplane.io", &["Provider", "Configuration", "Function"])],
        paused: &[Field("/metadata/annotations/crossplane.io~1paused", "true")],
        signs: Signs { ready: &[&[IsTrue("Installed"), IsTrue("Healthy")]], ..Signs::NONE },
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds("apiextensions.crossplane.io", &["CompositeResourceDefinition"])],
        signs: Signs { waiting: &[IsFalse("Offered")], ready: &[&[IsTrue("Established")]], ..Signs::NONE },
        ..KindRule::NONE
    },
    // These may have `Synced` and never `Ready`, so the next rule would wait for them for ever.
    KindRule {
        selectors: &[
            Kinds("apiextensions.crossplane.io", &["CompositionRevision"]),
            Kinds("ops.crossplane.io", &["Operation", "CronOperation", "WatchOperation"]),
        ],
        signs: Signs { waiting: &[IsFalse("Synced")], ..Signs::NONE },
        ..KindRule::NONE
    },
    // Crossplane's managed resources, composites and claims. The last two are in groups of their authors' choosing.
    KindRule {
        selectors: &[
            Family(".crossplane.io", "Synced"),
            Family(".upbound.io", "Synced"),
            Having(&["forProvider", "compositionRef", "compositionUpdatePolicy", "compositeDeletePolicy"]),
            Having(&["crossplane/compositionRef", "crossplane/compositionUpdatePolicy"]),
        ],
        paused: &[Field("/metadata/annotations/crossplane.io~1paused", "true")],
        signs: Signs {
            waiting: &[NotTrue("Synced"), IsFalse("LastAsyncOperation")],
            ready: &[&[IsTrue("Ready")]],
            ..Signs::NONE
        },
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds(OLM, &["Subscription"])],
        signs: Signs {
            failed: &[IsTrue("InstallPlanFailed"), Field("/status/state", "UpgradeFailed")],
            waiting: &[IsTrue("ResolutionFailed"), IsTrue("BundleUnpackFailed"), IsTrue("CatalogSourcesUnhealthy")],
            ready: &[
                &[Field("/status/state", "AtLatestKnown")],
                // The operator is installed, and a newer one waits for a person, as the Subscription asks.
                &[Present("/status/installedCSV"), Reason("InstallPlanPending", "RequiresApproval")],
            ],
        },
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds(OLM, &["ClusterServiceVersion"])],
        signs: Signs { failed: &[Field(PHASE, "Failed")], ready: &[&[Field(PHASE, "Succeeded")]], ..Signs::NONE },
        detail: Some("/status/message"),
        ..KindRule::NONE
    },
    KindRule {
        selectors: &[Kinds(OLM, &["CatalogSource"])],
        signs: Signs { ready: &[&[Field("/status/connectionState/lastObservedState", "READY")]], ..Signs::NONE },
        detail: Some("/status/message"),
        ..KindRule::NONE
    },
];
