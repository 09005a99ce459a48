//! The ground that the other scenarios stand on.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Service, ServiceAccount};
use kube::Api;
use sandbox::control_plane::connect;
use sandbox::world::{nodes, services};
use serde_json::{from_value, json};

use crate::support;

#[tokio::test]
async fn the_control_plane_enforces_the_go_role_signs_tokens_and_survives_a_restart() -> Result<()> {
    let world = support::world().await?;
    world.join("node-1").await?;
    let created = world.create_service("web", &[80], &[("throttle", "3")]).await?;
    let edited = world.set_ports("web", &[443, 80]).await?;
    assert_eq!(services::node_port(&created, 80), services::node_port(&edited, 80));

    let controller = connect(&world.plane.controller_kubeconfig()).await?;
    let as_controller = Api::<Service>::namespaced(controller, "default");
    assert_eq!(services::annotation(&as_controller.get("web").await?, "throttle"), Some("3"));
    let refusal = as_controller.delete("web", &Default::default()).await;
    assert!(matches!(refusal, Err(kube::Error::Api(status)) if status.is_forbidden()));
    assert!(!world.plane.controller_may("list", "", "secrets").await?);
    world.plane.grant("", &["secrets"], &["list"]).await?;
    assert!(world.plane.controller_may("list", "", "secrets").await?);

    let accounts = Api::<ServiceAccount>::namespaced(world.client(), "default");
    accounts.create(&Default::default(), &from_value(json!({"metadata": {"name": "robot"}}))?).await?;
    let token = world.plane.service_account_token("default", "robot").await?;
    let kubeconfig = world.plane.kubeconfig_text(world.plane.address(), &token);
    let robot = connect(&world.plane.scratch().write("robot.kubeconfig", kubeconfig)?).await?;
    robot.list_core_api_versions().await?;

    world.plane.stop_apiserver();
    assert!(world.node("node-1").await.is_err());
    world.plane.restart_apiserver().await?;
    assert!(!nodes::is_initialized(&world.node("node-1").await?));

    let directory = world.plane.scratch().path().to_owned();
    drop(world);
    assert!(!directory.exists());
    Ok(())
}
