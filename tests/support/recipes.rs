//! The recipes, as the docs print them.

pub const RECIPES: &str = include_str!("../../docs/recipes.md");

/// The code block under a heading of docs/recipes.md.
pub fn recipe(heading: &str) -> String {
    let section = RECIPES.split_once(&format!("## {heading}\n")).unwrap().1;
    section
        .split("```")
        .nth(1)
        .unwrap()
        .split_once('\n')
        .unwrap()
        .1
        .to_owned()
}
