//! The fields of one result in the JSON of either tool.

use serde_json::Value;

use super::{
    super::unreadable,
    table::{Rounded, Row},
};
use crate::Problem;

/// `case` says what was measured and `side` how it went; the two tools spell the side's fields differently.
pub fn row(line: usize, case: &Value, side: &Value, fields: [&str; 3], in_place: bool) -> Result<Row, Problem> {
    let [algorithm, bus, wrong] = fields;
    let size = case["size"].as_u64().or_else(|| case["size"].as_str()?.parse().ok());
    let size = size.ok_or_else(|| unreadable(line, format!("the size is {}, and must be a number", case["size"])))?;
    let refuse = |name: &str| unreadable(line, format!("{name} of size {size} is missing or not a number"));
    let needed =
        |name: &str| number(&side[name]).map(|value| Rounded { value, slack: 5e-7 }).ok_or_else(|| refuse(name));
    let unchecked = side[wrong].is_null() || side[wrong] == "N/A";
    Ok(Row {
        line,
        size,
        dtype: case["type"].as_str().ok_or_else(|| unreadable(line, "a result has no type"))?.to_owned(),
        redop: case["redop"].as_str().unwrap_or_default().to_owned(),
        root: number(&case["root"]).map_or(-1, |root| root as i64),
        in_place,
        time_us: side["cpu_time"].is_null().then(|| needed("time")).transpose()?,
        algorithm: needed(algorithm)?,
        bus: needed(bus)?,
        wrong: (!unchecked).then(|| needed(wrong)).transpose()?.map(|wrong| wrong.value),
    })
}

/// Both tools write some numbers as strings, NaN among them.
pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}
