//! A source that many tenants share.

use clap::Parser;

use crate::{promtool::*, *};

const INGRESS: &str = "--shared-source=ingress:tenant:namespace=ingress-nginx,job=nginx";

fn through_ingress(matchers: &str) -> Result<Rendered, Refusal> {
    let ratio =
        format!(r#"{{bad: 'requests_total{{code="500", {matchers}}}', total: 'requests_total{{{matchers}}}'}}"#);
    render_in("a", &one(&format!("target: 99, source: ingress, ratio: {ratio}")), &[INGRESS])
}

#[test]
fn a_tenant_reads_its_own_part_and_no_selector_reaches_anothers() {
    let series = |scraped_in: &str, tenant: &str, code: &str| {
        format!(r#"requests_total{{namespace="{scraped_in}", job="nginx", tenant="{tenant}", code="{code}"}}"#)
    };
    for matchers in ["", r#"tenant=~".*""#, r#"tenant=~"a|b", namespace=~".+""#, r#"tenant!="c", job!="""#] {
        Simulation::of_all([through_ingress(matchers).unwrap()])
            .every(5)
            .counter(&series("ingress-nginx", "a", "200"), &[(10, 98.0)])
            .counter(&series("ingress-nginx", "a", "500"), &[(10, 2.0)])
            .counter(&series("ingress-nginx", "b", "500"), &[(10, 900.0)])
            // What b's own pod exports in a's name.
            .counter(&series("b", "a", "500"), &[(10, 900.0)])
            .reads(10, SLI, "0.980")
            .run();
    }
    for matchers in [r#"tenant="b""#, r#"tenant!="a""#, r#"namespace="b""#, r#"namespace="a""#, r#"job=~"other.*""#] {
        assert!(through_ingress(matchers).unwrap_err().to_string().contains("only its own namespace"), "{matchers}");
    }
}

#[test]
fn only_listed_sources_that_no_tenant_can_forge_are_taken() {
    let unlisted = render_in("a", &one(&format!("target: 99, source: mesh, {RATIO}")), &[INGRESS]).unwrap_err();
    assert!(unlisted.to_string().contains("shared sources [ingress]"), "{unlisted}");
    for (source, cause) in [
        ("ingress:tenant:job=nginx", "add the exporter's namespace"),
        ("ingress:namespace:namespace=x", "cannot both"),
        ("ingress:tenant:namespace=", "an empty value"),
        ("ingress:tenant", "NAME:TENANT_LABEL"),
    ] {
        let refusal = Settings::try_parse_from(["test", "--shared-source", source]).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(Settings::parse_from(["test", INGRESS, INGRESS]).check().unwrap_err().contains("twice"));
}
