//! A Linode API simulator and a local Kubernetes control plane for linode-ccm.
