//! Puts the product on a local cluster: images from the built binaries, then the chart.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::wait::poll;
use crate::{AGENT_IMAGE, Cluster, Image, OPERATOR_IMAGE, OPERATOR_NAMESPACE, RELEASE, Run, binary, repository};

const DIGEST_VALUES: &str = "digest-values.json";

impl Cluster {
    /// Builds and loads both images and installs the chart. The operator restarts if its binary changed.
    pub fn deploy(&self) -> Result<()> {
        self.deploy_with(&binary("assay-operator")?)
    }

    /// As [`Cluster::deploy`], with another build of the operator.
    pub fn deploy_with(&self, operator: &Path) -> Result<()> {
        self.load_images_with(operator)?;
        self.apply(&restricted_namespace(OPERATOR_NAMESPACE).to_string())?;
        self.install_rule_crd()?;
        self.create_scraper()?;
        self.install_chart(&json!({}))
    }

    /// The file with a token that may read the operator's `/metrics`.
    pub fn scraper_token_file(&self) -> PathBuf {
        self.folder().join("scraper-token")
    }

    fn create_scraper(&self) -> Result<()> {
        let account = json!({"name": "local-scraper", "namespace": "kube-system"});
        self.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}).to_string())?;
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": account["name"]},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": format!("{RELEASE}-metrics-reader")},
            "subjects": [{"kind": "ServiceAccount", "name": account["name"], "namespace": account["namespace"]}],
        });
        self.apply(&binding.to_string())?;
        let token =
            self.kubectl(&["create", "token", "local-scraper", "--namespace=kube-system", "--duration=8760h"])?;
        Ok(fs::write(self.scraper_token_file(), token.trim())?)
    }

    /// Builds both images and loads them on every node.
    pub fn load_images(&self) -> Result<()> {
        self.load_images_with(&binary("assay-operator")?)
    }

    fn load_images_with(&self, operator: &Path) -> Result<()> {
        let image = |name: &str, program: &Path, path: &str| -> Result<Image> {
            Ok(Image::new(name)?.program(program, path)?.entrypoint(&[path]))
        };
        let agent = image(AGENT_IMAGE, &binary("bench-agent")?, "/usr/local/bin/bench-agent")?;
        self.import(&agent.env("LD_LIBRARY_PATH", "/usr/local/nvidia/lib64"))?;
        let digest = self.import(&image(OPERATOR_IMAGE, operator, "/usr/local/bin/assay-operator")?)?;
        let values = json!({"podAnnotations": {"e2e.gpuassay.dev/layer": digest}});
        Ok(fs::write(self.folder().join(DIGEST_VALUES), values.to_string())?)
    }

    /// Installs or upgrades the release with `values` over `e2e/manifests/values.yaml`, and waits until it is ready.
    pub fn install_chart(&self, values: &Value) -> Result<()> {
        self.command("helm")
            .current_dir(repository())
            .args(["upgrade", "--install", RELEASE, "charts/gpu-assay", "--namespace", OPERATOR_NAMESPACE])
            .args(["--reset-values", "--force-conflicts", "--wait", "--timeout=3m"])
            .args(["--values=e2e/manifests/values.yaml", "--values"])
            .arg(self.folder().join(DIGEST_VALUES))
            .arg("--values=-")
            .run_with(&values.to_string())
            .with_context(|| format!("installing the chart; the operator's log ends:\n{}", self.operator_log(40)))?;
        // Helm does not wait for the old replicas to end, and one of them leads until it does.
        poll("the old replicas to end", || {
            let ending = self.operator_pods()?.iter().filter(|pod| pod.metadata.deletion_timestamp.is_some()).count();
            ensure!(ending == 0, "{ending} are still there");
            Ok(())
        })
    }

    /// Uninstalls the release, and waits until its pods have gone. Helm's own wait can end in an error before they have.
    pub fn uninstall_chart(&self) -> Result<()> {
        self.helm(&["uninstall", RELEASE, "--namespace", OPERATOR_NAMESPACE])?;
        poll("the operator's pods to go", || {
            let left = self.operator_pods()?.len();
            ensure!(left == 0, "{left} are still there");
            Ok(())
        })
    }

    /// Installs the PrometheusRule CRD: the file that `ASSAY_PROMETHEUSRULE_CRD` names, or the project's minimal one.
    pub fn install_rule_crd(&self) -> Result<()> {
        let file = std::env::var_os("ASSAY_PROMETHEUSRULE_CRD");
        let file = repository().join(file.unwrap_or("e2e/manifests/prometheusrule-crd.yaml".into()));
        self.install_crd("prometheusrules.monitoring.coreos.com", &fs::read_to_string(file)?)
    }

    pub(crate) fn install_crd(&self, name: &str, manifest: &str) -> Result<()> {
        self.command("kubectl").args(["apply", "--server-side", "--force-conflicts", "-f=-"]).run_with(manifest)?;
        // kubectl fails on a CRD that has no conditions yet.
        poll(name, || self.kubectl(&["wait", "--for=condition=Established", "crd", name]).map(drop))
    }
}

/// A namespace that enforces the Pod Security Standard `restricted`.
pub(crate) fn restricted_namespace(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
    })
}
