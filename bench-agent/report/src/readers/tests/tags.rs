//! A launcher's tags within a line.

use super::{Format::NcclTests, nccl::TABLE, *};

const TAGS: [&str; 6] = [
    "[1,0]<stdout>:",
    "Tue Mar  3 10:00:00 2026[1,0]<stdout>:",
    "Tue Mar  3 10:00:00 2026<stdout>:",
    "[prterun-node-a-77@1,0]<stdout>: ",
    "[prterun-node-a-77@1,0][node-a:78]<stdout>: ",
    "[Tue Mar  3 10:00:00 2026][prterun-node-a-77@1,0]<stdout>: ",
];

#[test]
fn a_label_of_mpich_may_stand_between_cells() {
    let labelled: String = TABLE.lines().map(|line| format!("[0] {}\n", line.replace("-1 ", "-1[0]  "))).collect();
    assert_eq!(read_as(NcclTests, &labelled), read_as(NcclTests, TABLE));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_tag_of_open_mpi_may_stand_anywhere_and_another_ranks_line_with_it(
        (format, text) in prop::sample::select(&SAMPLES),
        tag in prop::sample::select(&TAGS),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 1..20),
        interrupted: bool,
    ) {
        let other = if interrupted && format != Format::Json && !text.contains('{') { "[1,3]<stderr>:hello\n" } else { "" };
        let cuts: Vec<usize> = cuts.iter().map(|cut| cut.index(text.len())).collect();
        let mut tagged = String::new();
        for (at, character) in text.char_indices() {
            if at == 0 || text[..at].ends_with('\n') {
                tagged.push_str(tag);
            } else if cuts.contains(&at) {
                tagged.extend([other, tag]);
            }
            tagged.push(character);
        }
        prop_assert_eq!(points(format, &tagged), points(format, text));
    }
}
