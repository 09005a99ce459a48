//! What the controller under test may do.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, from_value, json};

use super::credentials::CONTROLLER_USER;
use super::{ControlPlane, START_PATIENCE};

/// An API group, resources and verbs.
type Rule<'a> = (&'a str, &'a [&'a str], &'a [&'a str]);

/// All that someone has who swaps only the image.
const GO_CCM_ROLE: &[Rule] = &[
    ("", &["nodes", "nodes/status"], &["get", "list", "watch", "update", "patch", "delete"]),
    ("", &["services"], &["get", "list", "watch"]),
    ("", &["services/status"], &["get", "list", "watch", "update", "patch"]),
    ("", &["events"], &["get", "list", "watch", "create", "update", "patch"]),
    ("", &["secrets"], &["get"]),
    ("", &["endpoints"], &["get", "list", "watch", "create", "update"]),
    ("", &["persistentvolumes"], &["get", "list", "watch", "update"]),
    ("coordination.k8s.io", &["leases"], &["get", "list", "watch", "create", "update"]),
];

impl ControlPlane {
    /// Gives the controller further rights, and returns once they are in force. The core group is `""`.
    pub async fn grant(&self, group: &str, resources: &[&str], verbs: &[&str]) -> Result<()> {
        self.bind(&[(group, resources, verbs)]).await
    }

    /// Adds what the Go CCM's chart grants for shared IP load balancing.
    pub async fn grant_cilium(&self) -> Result<()> {
        self.bind(&[
            ("cilium.io", &["ciliumloadbalancerippools"], &["get", "list", "watch", "create", "update", "delete"]),
            ("cilium.io", &["ciliumbgppeeringpolicies"], &["get", "list", "watch", "create"]),
        ])
        .await
    }

    pub(super) async fn grant_go_ccm_role(&self) -> Result<()> {
        self.bind(GO_CCM_ROLE).await
    }

    /// A signed token of an existing service account.
    pub async fn service_account_token(&self, namespace: &str, name: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let request = http::Request::post(path).header("content-type", "application/json");
        let answer: Value = self.client.request(request.body(br#"{"spec": {}}"#.to_vec())?).await?;
        Ok(answer["status"]["token"].as_str().context("the API server returned no token")?.to_owned())
    }

    async fn bind(&self, rules: &[Rule<'_>]) -> Result<()> {
        let name = format!("sandbox-controller-{:08x}", rand::random::<u32>());
        let rule =
            |(group, resources, verbs): &Rule| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
        let role = json!({"metadata": {"name": name}, "rules": rules.iter().map(rule).collect::<Vec<_>>()});
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": CONTROLLER_USER}],
        });
        let post = PostParams::default();
        Api::<ClusterRole>::all(self.client()).create(&post, &from_value(role)?).await?;
        Api::<ClusterRoleBinding>::all(self.client()).create(&post, &from_value(binding)?).await?;

        // The authorizer learns of both through a watch.
        let in_force = async {
            for (group, resources, verbs) in rules {
                for (resource, verb) in resources.iter().flat_map(|it| verbs.iter().map(move |verb| (it, verb))) {
                    while !self.controller_may(verb, group, resource).await? {
                        tokio::time::sleep(Duration::from_millis(20)).await;
                    }
                }
            }
            Ok(())
        };
        tokio::time::timeout(START_PATIENCE, in_force).await.context("the granted rights never came into force")?
    }

    /// Asks the authorizer. `resource` may name a subresource, as in `services/status`.
    pub async fn controller_may(&self, verb: &str, group: &str, resource: &str) -> Result<bool> {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = json!({"group": group, "resource": resource, "subresource": subresource, "verb": verb});
        let review = json!({"metadata": {}, "spec": {"user": CONTROLLER_USER, "resourceAttributes": attributes}});
        let reviews = Api::<SubjectAccessReview>::all(self.client());
        Ok(reviews.create(&PostParams::default(), &from_value(review)?).await?.status.is_some_and(|it| it.allowed))
    }
}
