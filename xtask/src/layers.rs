//! Checks that crates, and the top-level modules of each, depend on each other in one direction.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use serde::Deserialize;

use crate::command::Run;
use crate::workspace::cargo;

/// Each may depend on those before it.
const LAYERS: [&str; 6] = [
    "lakelet-core",
    "lakelet-dialects",
    "lakelet-engine",
    "lakelet-server",
    "lakelet",
    "lakelet-python",
];

/// By module: each that it names, with a file that does so.
type Graph = BTreeMap<String, BTreeMap<String, PathBuf>>;

#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    manifest_path: PathBuf,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    /// `None` for a normal one.
    kind: Option<String>,
}

pub fn check() -> Result<()> {
    let metadata = cargo("metadata")
        .args(["--no-deps", "--format-version=1"])
        .read()?;
    for package in serde_json::from_str::<Workspace>(&metadata)?.packages {
        for Dependency { name, kind } in &package.dependencies {
            let is_checked = name.starts_with("lakelet") && kind.as_deref() != Some("dev");
            ensure!(
                !is_checked || may_depend(&package.name, name),
                "{} must not depend on {name}",
                package.name
            );
        }
        check_modules(&package.manifest_path.with_file_name("src"))?;
    }
    Ok(())
}

fn may_depend(user: &str, used: &str) -> bool {
    let is_plugin =
        |name: &str| name.starts_with("lakelet-format-") || name.starts_with("lakelet-metastore-");
    let layer = |name| LAYERS.iter().position(|layer| *layer == name);
    match user {
        _ if is_plugin(used) => user == "lakelet",
        _ if is_plugin(user) => used == "lakelet-core",
        "lakelet-testkit" => ["lakelet-core", "lakelet-engine"].contains(&used),
        _ => layer(used).is_some() && layer(used) < layer(user),
    }
}

fn check_modules(source: &Path) -> Result<()> {
    let mut graph = Graph::new();
    // Modules may also name each other's items as the root exports them.
    let mut exporters = BTreeMap::new();
    for file in files_in(source)? {
        let text = std::fs::read_to_string(&file)?;
        let tokens: TokenStream = text
            .parse()
            .map_err(|_| anyhow!("{} does not parse", file.display()))?;
        let path = file.strip_prefix(source)?.with_extension("");
        let parts = Vec::from_iter(
            path.iter()
                .map(|part| part.to_string_lossy())
                .filter(|part| part != "mod"),
        );
        if parts == ["lib"] || parts == ["main"] {
            note_exports(tokens, &mut exporters);
        } else if !parts.iter().any(|part| part == "tests") {
            let mut names = BTreeSet::new();
            note_names_from_root(tokens, parts.len(), &mut names);
            let edges = names.into_iter().map(|name| (name, file.clone()));
            graph.entry(parts[0].to_string()).or_default().extend(edges);
        }
    }
    for (module, edges) in &mut graph {
        let resolved = |(name, file)| (exporters.get(&name).cloned().unwrap_or(name), file);
        *edges = std::mem::take(edges).into_iter().map(resolved).collect();
        edges.remove(module);
    }
    let mut cleared = BTreeSet::new();
    graph
        .keys()
        .try_for_each(|module| refuse_circles(&graph, module, &mut Vec::new(), &mut cleared))
}

fn refuse_circles<'a>(
    graph: &'a Graph,
    module: &'a str,
    path: &mut Vec<&'a str>,
    cleared: &mut BTreeSet<&'a str>,
) -> Result<()> {
    if let Some(start) = path.iter().position(|earlier| *earlier == module) {
        let circle = [&path[start..], &[module]].concat();
        let step =
            |pair: &[&str]| format!("\n  {} uses {}", graph[pair[0]][pair[1]].display(), pair[1]);
        bail!(
            "modules depend on each other in a circle:{}",
            String::from_iter(circle.windows(2).map(step))
        );
    }
    if !cleared.contains(module) {
        path.push(module);
        for next in graph.get(module).into_iter().flat_map(BTreeMap::keys) {
            refuse_circles(graph, next, path, cleared)?;
        }
        path.pop();
        cleared.insert(module);
    }
    Ok(())
}

/// The names that follow `crate::`, or so many `super::` as lead there from this depth.
fn note_names_from_root(tokens: TokenStream, depth: usize, names: &mut BTreeSet<String>) {
    let tokens = without_colons(tokens);
    let mut supers = 0;
    for (at, token) in tokens.iter().enumerate() {
        supers = if is_word(token, "super") {
            supers + 1
        } else {
            0
        };
        if is_word(token, "crate") || supers == depth {
            names.extend(tokens.get(at + 1).into_iter().flat_map(first_names));
        }
        if let TokenTree::Group(group) = token
            && !(at > 0 && is_word(&tokens[at - 1], "tests"))
        {
            note_names_from_root(group.stream(), depth, names);
        }
    }
}

/// From each `use self::module::Name`.
fn note_exports(tokens: TokenStream, exporters: &mut BTreeMap<String, String>) {
    for window in without_colons(tokens).windows(3) {
        if is_word(&window[0], "self") {
            exporters.extend(
                first_names(&window[2])
                    .into_iter()
                    .map(|name| (name, window[1].to_string())),
            );
        }
    }
}

/// `a` gives `a`, and `{a::b, c}` gives `a` and `c`.
fn first_names(token: &TokenTree) -> Vec<String> {
    match token {
        TokenTree::Ident(name) => vec![name.to_string()],
        TokenTree::Group(list) if list.delimiter() == Delimiter::Brace => {
            let items = Vec::from_iter(list.stream());
            let items = items.split(|token| is_sign(token, ','));
            items
                .filter_map(|item| Some(item.first()?.to_string()))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn without_colons(tokens: TokenStream) -> Vec<TokenTree> {
    tokens
        .into_iter()
        .filter(|token| !is_sign(token, ':'))
        .collect()
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(name) if name == word)
}

fn is_sign(token: &TokenTree, sign: char) -> bool {
    matches!(token, TokenTree::Punct(found) if found.as_char() == sign)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_in(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_direction_is_refused() {
        assert!(may_depend("lakelet-server", "lakelet-core"));
        for (user, used) in [
            ("lakelet-core", "lakelet-dialects"),
            ("lakelet-engine", "lakelet-format-hive"),
            ("lakelet-format-delta", "lakelet-engine"),
            ("lakelet-format-delta", "lakelet-metastore-hms"),
            ("lakelet", "lakelet-testkit"),
        ] {
            assert!(!may_depend(user, used), "{user} uses {used}");
        }
    }

    #[test]
    fn a_circle_is_found_however_it_is_spelled() -> Result<()> {
        for (back, is_circle) in [
            ("use crate::a::A;", true),
            ("use crate::{Error, a::A};", true),
            ("use crate::A;", true),
            ("fn f() { super::super::a::f() }", true),
            ("use super::a; // crate::a", false),
            ("mod tests { use crate::a::A; }", false),
        ] {
            let source = tempfile::tempdir()?;
            std::fs::create_dir(source.path().join("b"))?;
            for (file, text) in [
                ("lib.rs", "pub use self::a::{A, B};"),
                ("a.rs", "use super::b::inner;"),
                ("b/inner.rs", back),
            ] {
                std::fs::write(source.path().join(file), text)?;
            }
            assert_eq!(check_modules(source.path()).is_err(), is_circle, "{back}");
        }
        Ok(())
    }
}
