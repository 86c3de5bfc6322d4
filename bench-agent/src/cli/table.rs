//! A report for people.

use assay_report::{
    Backend, BenchmarkResult, Dimensions, Finite, Gpu, Metric, Report, Series, Summary, hardware::Validity, quantile,
};
use comfy_table::{CellAlignment, Table, presets};

pub fn render(report: &Report) -> String {
    let results = report.results.iter().flat_map(rows).collect();
    let results =
        table(&["BENCHMARK", "METRIC", "MEDIAN", "WORST", "UNIT", "WORST ON", "SPREAD", "STATE"], results, &[2, 3, 6]);
    if report.backend == Some(Backend::Fallback) {
        return format!("Fallback: these are figures of the CPU.\n\n{results}");
    }
    let gpus = report.environment.gpus.iter().map(|gpu| gpu_row(report, gpu)).collect();
    let gpus = table(&["GPU", "MODEL", "MEMORY", "POWER LIMIT", "LINK", "NUMA", "TEMPERATURE", "UUID"], gpus, &[]);
    let unjudged =
        "Speeds were only recorded. To judge them, save the report with -o json and run kubectl assay check.";
    format!("Driver {}\n\n{gpus}\n\n{results}\n\n{unjudged}", shown(report.environment.driver_version.as_ref()))
}

fn table(header: &[&str], rows: Vec<Vec<String>>, numeric: &[usize]) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if numeric.contains(&position) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

fn shown(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

fn gpu_row(report: &Report, gpu: &Gpu) -> Vec<String> {
    let record = report.hardware.as_ref();
    let before = record.and_then(|it| it.before.gpu(gpu.index));
    let after = record.and_then(|it| it.after.gpu(gpu.index));
    let celsius = before.and_then(|state| state.celsius).zip(after.and_then(|state| state.celsius));
    vec![
        gpu.index.to_string(),
        gpu.mig_profile
            .as_ref()
            .map_or_else(|| gpu.model.to_string(), |profile| format!("{} MIG {profile}", gpu.model)),
        shown(gpu.memory_mib.map(|mebibytes| format!("{mebibytes} MiB"))),
        shown(gpu.power_limit_watts.map(|watts| format!("{watts} W"))),
        shown(after.and_then(|state| state.link_under_load)),
        shown(gpu.numa_node),
        shown(celsius.map(|(before, after)| format!("{before} to {after} °C"))),
        gpu.uuid.to_string(),
    ]
}

/// One row for each metric and case, over all the GPUs or pairs.
fn rows(result: &BenchmarkResult) -> Vec<Vec<String>> {
    let case = |series: &Series| Dimensions { gpu: None, peer: None, ..series.dimensions.clone() };
    let mut groups: Vec<(&Metric, Dimensions, Vec<&Series>)> = Vec::new();
    for series in &result.measured.series {
        match groups.iter_mut().find(|(metric, known, _)| **metric == series.metric && *known == case(series)) {
            Some((.., members)) => members.push(series),
            None => groups.push((&series.metric, case(series), vec![series])),
        }
    }
    let mut rows: Vec<Vec<String>> =
        groups.iter().filter_map(|(metric, case, members)| figures(metric, case, members)).collect();
    if rows.is_empty() {
        rows.push(vec![String::new(); 6]);
    }
    rows.into_iter().map(|row| [vec![result.name.to_string()], row, vec![state(result)]].concat()).collect()
}

/// A sweep is shown at its largest size. The spread is the widest gap between a GPU's own samples, or their 99th
/// percentile for a latency.
fn figures(metric: &Metric, case: &Dimensions, members: &[&Series]) -> Option<Vec<String>> {
    let summary = |series: &&'_ Series| Some((series.dimensions.clone(), series.points.last()?.summarize()?));
    let mut each: Vec<(Dimensions, Summary)> = members.iter().filter_map(summary).collect();
    each.sort_by_key(|(_, summary)| summary.median);
    let medians: Vec<Finite> = each.iter().map(|(_, summary)| summary.median).collect();
    let (place, worst) = if metric.better == assay_report::Better::Higher { each.first()? } else { each.last()? };
    let size =
        members[0].points.last()?.size.map(|bytes| format!("at {}", indicatif::BinaryBytes(bytes)).replace(".00", ""));
    let label = [metric.name.to_string(), case.to_string(), size.unwrap_or_default()];
    let widest =
        each.iter().filter_map(|(_, it)| Finite::new(100.0 * (it.max.get() - it.min.get()) / it.median.get())).max();
    let spread = match &*metric.name {
        "latency" => each.iter().map(|(_, summary)| summary.p99).max().map(|p99| format!("p99 {p99}")),
        _ => widest.map(|percent| format!("{:.1}%", percent.get())),
    };
    let is_even = medians.first() == medians.last();
    Some(vec![
        label.into_iter().filter(|part| !part.is_empty()).collect::<Vec<String>>().join(" "),
        quantile(&medians, 0.5)?.to_string(),
        worst.median.to_string(),
        metric.unit.to_string(),
        if is_even {
            String::new()
        } else {
            Dimensions { gpu: place.gpu, peer: place.peer, ..Dimensions::default() }.to_string()
        },
        spread.unwrap_or_default(),
    ])
}

fn state(BenchmarkResult { validity, measured, .. }: &BenchmarkResult) -> String {
    match (&measured.not_applicable, &measured.problem, validity) {
        _ if measured.answers.iter().any(|answer| !answer.is_right()) => "WRONG RESULT".to_owned(),
        (Some(why), ..) => format!("not applicable: {why}"),
        (_, Some(problem), _) => format!("{:?}", problem.cause),
        (.., Validity::NotApplicable) => "correct".to_owned(),
        (.., validity) => format!("correct, {validity:?}"),
    }
}
