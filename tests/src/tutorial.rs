//! The code that the tutorial shows is that of the examples, which are built and tested.

const TUTORIAL: &str = include_str!("../../docs/services.md");
const EXAMPLES: [&str; 3] = [
    include_str!("../../docs/examples/greeter/src/lib.rs"),
    include_str!("../../docs/examples/alarm/src/lib.rs"),
    include_str!("../../docs/examples/alarm/Cargo.toml"),
];

#[test]
fn each_listing_is_part_of_an_example() {
    let blocks = TUTORIAL.split("\n```");
    let listings: Vec<_> =
        blocks.filter_map(|block| block.strip_prefix("rust\n").or(block.strip_prefix("toml\n"))).collect();
    assert!(!listings.is_empty());
    for listing in listings {
        assert!(EXAMPLES.iter().any(|example| example.contains(listing)), "no example has:\n{listing}");
    }
}
