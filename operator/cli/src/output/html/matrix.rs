//! Every tested pair of a fabric as a square, coloured by its loss.

use assay_fabric::Matrix;
use assay_report::Finite;
use maud::{Markup, html};

const MAX_MATRICES: usize = 8;
/// Up to so many nodes are named at the edge. Any square names its two when pointed at.
const NAMED: usize = 48;
/// Past this, the squares of good pairs have no names, and past ten times this they are left out.
const MAX_TITLED: usize = 2000;
const SIDE: f64 = 400.0;
const CLASSES: [(&str, &str); 4] =
    [("d0", "within 7% of the best"), ("d1", "slower, and good"), ("d3", "bad"), ("d4", "failed")];

pub fn plots(matrices: &[(String, Matrix)]) -> Markup {
    let mut shown: Vec<&(String, Matrix)> = matrices.iter().filter(|(_, matrix)| !matrix.cells.is_empty()).collect();
    shown.sort_by_key(|(_, matrix)| matrix.cells.values().all(|(_, is_bad)| !is_bad));
    html! {
        @if !shown.is_empty() {
            h2 { "Pairs" }
            p.quiet { "Nodes that are good with each other stand together, so a cut shows as blocks and a slow node as a cross. A blank was not tested." }
            p.key.quiet { @for (class, words) in CLASSES { i class=(class) {} (words) } }
            div.plots { @for (name, matrix) in shown.iter().take(MAX_MATRICES) { (plot(name, matrix)) } }
        }
    }
}

fn plot(name: &str, Matrix { nodes, cells, reference }: &Matrix) -> Markup {
    let named = if nodes.len() <= NAMED { &nodes[..] } else { &[] };
    let step = SIDE / nodes.len() as f64;
    let font = step.min(12.0) * 0.9;
    let margin = (named.iter().map(|node| node.len().min(32)).max().unwrap_or(0) as f64 * font * 0.62 + 6.0).round();
    let at = |place: usize| (100.0 * place as f64 * step).round() / 100.0;
    // In a large fabric a square would be too small to see.
    let size = (100.0 * (0.94 * step).max(1.5)).round() / 100.0;
    let class = |figure: Option<Finite>, is_bad: bool| match figure {
        None => 3,
        Some(_) if is_bad => 2,
        Some(figure) => usize::from(figure.get() < assay_fabric::CLASS_SHARE * reference.unwrap_or_default().get()),
    };
    let mut drawn: Vec<_> = cells.iter().filter(|(_, (_, is_bad))| *is_bad || cells.len() <= 10 * MAX_TITLED).collect();
    drawn.sort_by_key(|(_, (_, is_bad))| *is_bad);
    let bad = cells.values().filter(|(_, is_bad)| *is_bad).count();
    html! {
        figure.matrix {
            figcaption { (name) " " span.quiet { @if let Some(best) = reference { "the best carry " (best.to_string()) " GB/s" } } }
            svg viewBox={ (-margin) " " (-margin) " " (SIDE + margin) " " (SIDE + margin) } role="img" aria-label={ (cells.len()) " pairs of " (nodes.len()) " nodes, " (bad) " of them bad" } {
                @for (place, node) in named.iter().enumerate() {
                    @let middle = at(place) + step / 2.0 + font / 3.0;
                    @let style = format!("font-size:{font:.1}px");
                    text x="-4" y=(middle) text-anchor="end" style=(style) { (format!("{node:.32}")) }
                    text x="4" y=(middle) transform="rotate(-90)" style=(style) { (format!("{node:.32}")) }
                }
                @for ([a, b], (figure, is_bad)) in drawn {
                    g class=(CLASSES[class(*figure, *is_bad)].0) {
                        @if *is_bad || cells.len() <= MAX_TITLED {
                            title { (&*nodes[*a]) " with " (&*nodes[*b]) ": " (figure.map_or("failed".to_owned(), |it| format!("{it} GB/s"))) }
                        }
                        rect x=(at(*a)) y=(at(*b)) width=(size) height=(size) {}
                        rect x=(at(*b)) y=(at(*a)) width=(size) height=(size) {}
                    }
                }
            }
        }
    }
}
