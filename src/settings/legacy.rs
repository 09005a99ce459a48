//! Flags of the Go CCM and of its older releases that are accepted and have no effect.

pub struct Ignored {
    #[cfg_attr(not(test), expect(dead_code, reason = "only the generated reference shows it"))]
    pub title: &'static str,
    /// These take no word after them.
    pub booleans: &'static str,
    pub others: &'static str,
}

/// Names are separated by spaces.
pub const IGNORED: &[Ignored] = &[
    Ignored {
        title: "Without effect in the Go CCM too",
        booleans: "--allow-untagged-cloud",
        others: "--cloud-provider --cloud-config --cidr-allocator-type --external-cloud-volume-plugin \
                 --node-sync-period",
    },
    Ignored {
        title: "Webhooks",
        booleans: "",
        others: "--webhook-secure-port --webhooks --webhook-bind-address --webhook-cert-dir --webhook-tls-cert-file \
                 --webhook-tls-private-key-file",
    },
    Ignored {
        title: "Go and client internals",
        booleans: "--profiling --contention-profiling",
        others: "--min-resync-period --controller-start-interval --kube-api-content-type --feature-gates \
                 --concurrent-node-status-updates",
    },
    Ignored {
        title: "Identity and locks: one account and Leases are always used",
        booleans: "--use-service-account-credentials --enable-leader-migration",
        others: "--leader-migration-config --leader-elect-resource-lock",
    },
    Ignored {
        title: "Serving",
        booleans: "--disable-http2-serving --permit-port-sharing --permit-address-sharing",
        others: "--port --address --tls-cipher-suites --tls-sni-cert-key --http2-max-streams-per-connection",
    },
    Ignored {
        title: "Delegated authorisation",
        booleans: "--authentication-skip-lookup --authentication-tolerate-lookup-failure",
        others: "--authentication-token-webhook-cache-ttl --authorization-webhook-cache-authorized-ttl \
                 --authorization-webhook-cache-unauthorized-ttl --requestheader-client-ca-file \
                 --requestheader-allowed-names --requestheader-username-headers --requestheader-uid-headers \
                 --requestheader-group-headers --requestheader-extra-headers-prefix",
    },
    Ignored {
        title: "Logging",
        booleans: "--log-text-split-stream --logtostderr --alsologtostderr --add-dir-header --skip-headers \
                   --skip-log-headers --one-output",
        others: "--vmodule --log-flush-frequency --log-text-info-buffer-size --stderrthreshold --log-dir --log-file \
                 --log-file-max-size --log-backtrace-at",
    },
];

impl Ignored {
    /// Each name, and whether it is a boolean's.
    pub fn flags(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let (booleans, others) = (self.booleans.split_whitespace(), self.others.split_whitespace());
        booleans.map(|name| (name, true)).chain(others.map(|name| (name, false)))
    }
}
