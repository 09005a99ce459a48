use anyhow::{Result, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, api::ListParams};
use reqwest::{Certificate, Client, ClientBuilder, Identity, tls::Version};
use sandbox::{
    Authority, Launch, Replica, TlsPair, World,
    host::Port,
    world::{Ownership, PATIENCE},
};

use super::{output, says};
use crate::support;

#[tokio::test]
async fn the_process_starts_serves_and_stops_as_its_settings_say() -> Result<()> {
    let world = support::world().await?;
    a_refused_start_touches_no_lease(&world).await?;
    metrics_are_guarded_and_the_certificate_is_renewed(&world).await?;
    a_pod_that_cannot_read_the_cluster_is_alive_but_not_ready(&world).await?;
    a_rejected_token_ends_the_replica_after_a_handover(&world).await
}

async fn a_refused_start_touches_no_lease(world: &World) -> Result<()> {
    let faulty = Launch::new().without_env("LINODE_REGION").flags([
        "--secure-port=0",
        "--nodebalancer-prefix=a b",
        "--vpc-nam=a",
    ]);
    says(
        &output(world, &[], &faulty, 1).await?,
        &["LINODE_REGION", r#"--nodebalancer-prefix is "a b""#, "--vpc-name?"],
    )?;
    says(&output(world, &["docter"], &Launch::new(), 1).await?, &["linode-ccm doctor"])?;

    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    let port = format!("--secure-port={}", taken.local_addr()?.port());
    says(&output(world, &[], &Launch::new().flags(["--bind-address=127.0.0.1", &port]), 1).await?, &["--secure-port"])?;

    world.cloud.revoke_token("revoked");
    let checked =
        Launch::new().env("LINODE_API_TOKEN", "revoked").flags(["--secure-port=0", "--enable-token-health-checker"]);
    says(&output(world, &[], &checked, 1).await?, &["LINODE_API_TOKEN", "401"])?;

    let ours = ListParams::default().labels("!apiserver.kubernetes.io/identity");
    ensure!(Api::<Lease>::all(world.client()).list(&ours).await?.items.is_empty());
    Ok(())
}

fn trusting(authority: &Authority) -> Result<ClientBuilder> {
    Ok(Client::builder().no_proxy().tls_certs_only([Certificate::from_pem(authority.pem().as_bytes())?]))
}

async fn status(client: &Client, url: String, token: Option<&str>) -> Result<u16> {
    let request = token.into_iter().fold(client.get(url), |request, token| request.bearer_auth(token));
    Ok(request.send().await?.status().as_u16())
}

async fn metrics_are_guarded_and_the_certificate_is_renewed(world: &World) -> Result<()> {
    let (old, new, clients) = (Authority::new()?, Authority::new()?, Authority::new()?);
    let (port, scratch) = (Port::reserve()?, world.plane.scratch());
    let install =
        |pair: TlsPair| scratch.write("serving.crt", pair.certificate).and(scratch.write("serving.key", pair.key));
    let key = install(old.issue(&["127.0.0.1"])?)?;
    let replica = world.launch(&Launch::new().flags([
        format!("--secure-port={}", port.number()),
        format!("--tls-cert-file={}", key.with_extension("crt").display()),
        format!("--tls-private-key-file={}", key.display()),
        format!("--client-ca-file={}", scratch.write("clients.crt", clients.pem())?.display()),
        format!("--authentication-kubeconfig={}", world.plane.admin_kubeconfig().display()),
        format!("--authorization-kubeconfig={}", world.plane.admin_kubeconfig().display()),
        "--tls-min-version=VersionTLS13".to_owned(),
    ]))?;
    let (url, client) = (|path| format!("https://{}{path}", port.address()), trusting(&old)?.build()?);
    for path in ["/readyz", "/healthz", "/livez"] {
        world.until("a health path is open", async || Ok(status(&client, url(path), None).await? == 200)).await?;
    }
    let (admin, controller) = (world.plane.admin_token(), world.plane.controller_token());
    for (token, expected) in [(None, 403), (Some("forged"), 401), (Some(controller), 403), (Some(admin), 200)] {
        ensure!(status(&client, url("/metrics"), token).await? == expected, "not {expected}");
    }
    ensure!(status(&trusting(&old)?.tls_version_max(Version::TLS_1_2).build()?, url("/livez"), None).await.is_err());

    // Kubernetes lets this group read /metrics, and no other of these.
    for (issuer, group, expected) in
        [(&clients, "system:monitoring", Some(200)), (&clients, "staff", Some(403)), (&new, "system:masters", None)]
    {
        let pair = issuer.issue_to_client("someone", group)?;
        let client =
            trusting(&old)?.identity(Identity::from_pem((pair.certificate + &pair.key).as_bytes())?).build()?;
        ensure!(status(&client, url("/metrics"), None).await.ok() == expected, "{group}");
    }

    scratch.write("serving.key", "half written")?;
    let kept = async || {
        let served = status(&trusting(&old)?.build()?, url("/livez"), None).await? == 200;
        Ok(served && replica.log().contains("keeping the old certificate"))
    };
    world.until("a broken pair leaves the old one serving", kept).await?;
    install(new.issue(&["127.0.0.1"])?)?;
    let renewed = async || Ok(status(&trusting(&new)?.build()?, url("/livez"), None).await? == 200);
    world.until("the new pair serves", renewed).await?;
    stop(&replica).await
}

async fn a_pod_that_cannot_read_the_cluster_is_alive_but_not_ready(world: &World) -> Result<()> {
    let directory = world.plane.scratch().path().join("made");
    let launch = Launch::new().serving().kube_token("unknown").flags([format!("--cert-dir={}", directory.display())]);
    let replica = world.launch(&launch)?;
    world.until("it is alive", async || Ok(replica.get("/livez").await?.0 == 200)).await?;
    ensure!(replica.get("/readyz").await?.0 == 503);
    ensure!(directory.join("cloud-controller-manager.crt").exists());
    stop(&replica).await
}

async fn a_rejected_token_ends_the_replica_after_a_handover(world: &World) -> Result<()> {
    let launch =
        Launch::new().short_leases().flags(["--enable-token-health-checker", "--token-health-check-period=200ms"]);
    let replica = world.launch(&launch)?;
    world.await_spread().await?;
    world.cloud.revoke_token(replica.token());
    ensure!(replica.exited(PATIENCE).await?.success());
    ensure!(Ownership::read(world).await?.shards_of(replica.name()) == 0);
    says(&replica.log(), &["Linode rejects the token in LINODE_API_TOKEN"])
}

async fn stop(replica: &Replica) -> Result<()> {
    replica.terminate();
    ensure!(replica.exited(PATIENCE).await?.success(), "{}", replica.log());
    Ok(())
}
