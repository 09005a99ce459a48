//! The actors of linode-ccm: shards, gateway, inventory, Nodes, routes and Services.
