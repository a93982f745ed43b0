//! Parses a crate into its modules and the paths that each one writes. Test modules are left out.

use std::collections::BTreeMap;

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::{
    Attribute, Item, ItemMod, ItemUse, LitStr, Meta, MetaList, UseTree, VisRestricted,
    visit::{self, Visit},
};

/// The parts of a path such as `crate::store::Store`.
pub type Segments = Vec<String>;

/// Each module by its path from the crate's root. The root's own path is empty.
pub type Modules = BTreeMap<Segments, Module>;

#[derive(Default)]
pub struct Module {
    /// The file that holds the module, under `src/`.
    pub file: String,
    /// The paths of its `use` lines, and the part before the last `::` of each path in its code.
    pub paths: Vec<Segments>,
    /// The names that its `use` lines bring in, each with the path that it stands for.
    pub aliases: BTreeMap<String, Segments>,
    /// The paths before `::*` in its `use` lines.
    pub globs: Vec<Segments>,
}

/// Starts at `lib.rs`, and follows each `mod`. `sources` has the text of each file by its path.
pub fn parse_crate(sources: &BTreeMap<String, String>) -> Modules {
    let mut parser = Parser {
        sources,
        modules: Modules::new(),
        current: Segments::new(),
    };
    parser.read_file("lib.rs");
    parser.modules
}

struct Parser<'a> {
    sources: &'a BTreeMap<String, String>,
    modules: Modules,
    /// The path of the module that is being read.
    current: Segments,
}

impl Parser<'_> {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.current.clone()).or_default()
    }

    fn file_of_current_module(&self) -> String {
        let stem = self.current.join("/");
        [format!("{stem}.rs"), format!("{stem}/mod.rs")]
            .into_iter()
            .find(|file| self.sources.contains_key(file))
            .unwrap_or_else(|| panic!("the module {stem} has no file"))
    }

    fn read_file(&mut self, file: &str) {
        let syntax = syn::parse_file(&self.sources[file])
            .unwrap_or_else(|error| panic!("cannot parse {file}: {error}"));
        if !is_test_only(&syntax.attrs) {
            self.read_items(file, &syntax.items);
        }
    }

    fn read_items(&mut self, file: &str, items: &[Item]) {
        self.module().file = file.to_owned();
        for item in items {
            self.visit_item(item);
        }
    }

    fn read_use_tree(&mut self, mut prefix: Segments, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                self.read_use_tree(prefix, &path.tree);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.read_use_tree(prefix.clone(), tree);
                }
            }
            UseTree::Name(name) => {
                if name.ident != "self" {
                    prefix.push(name.ident.to_string());
                }
                self.add_use(prefix.last().unwrap().clone(), prefix);
            }
            UseTree::Rename(rename) => {
                if rename.ident != "self" {
                    prefix.push(rename.ident.to_string());
                }
                self.add_use(rename.rename.to_string(), prefix);
            }
            UseTree::Glob(_) => {
                self.module().globs.push(prefix.clone());
                self.module().paths.push(prefix);
            }
        }
    }

    fn add_use(&mut self, name: String, path: Segments) {
        self.module().aliases.insert(name, path.clone());
        self.module().paths.push(path);
    }

    /// The last part of a path in code is never a module, even if a module has the same name.
    fn add_code_path(&mut self, mut path: Segments) {
        path.pop();
        if !path.is_empty() {
            self.module().paths.push(path);
        }
    }
}

impl Visit<'_> for Parser<'_> {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        if is_test_only(&item.attrs) {
            return;
        }
        let parent_file = self.module().file.clone();
        self.current.push(item.ident.to_string());
        match &item.content {
            Some((_, items)) => self.read_items(&parent_file, items),
            None => self.read_file(&self.file_of_current_module()),
        }
        self.current.pop();
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.read_use_tree(Segments::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter().map(|part| part.ident.to_string());
        self.add_code_path(segments.collect());
        visit::visit_path(self, path);
    }

    /// `pub(in crate::a)` imports nothing.
    fn visit_vis_restricted(&mut self, _: &VisRestricted) {}

    /// An attribute may hold a path in a string, as `#[serde(default = "crate::a::b")]` does.
    fn visit_meta_list(&mut self, list: &MetaList) {
        for token in list.tokens.clone() {
            if let Ok(text) = syn::parse2::<LitStr>(token.into())
                && let Ok(path) = text.parse::<syn::Path>()
            {
                self.visit_path(&path);
            }
        }
        visit::visit_meta_list(self, list);
    }

    /// The arguments of macros and attributes are not parsed, so this looks for `a::b` in them.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let tokens: Vec<_> = tokens.clone().into_iter().collect();
        let mut path = Segments::new();
        for (index, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Ident(name) => {
                    if !ends_with_path_separator(&tokens[..index]) {
                        self.add_code_path(std::mem::take(&mut path));
                    }
                    path.push(name.to_string());
                }
                TokenTree::Punct(punct) if punct.as_char() == ':' => {}
                TokenTree::Group(group) => {
                    self.add_code_path(std::mem::take(&mut path));
                    self.visit_token_stream(&group.stream());
                }
                _ => self.add_code_path(std::mem::take(&mut path)),
            }
        }
        self.add_code_path(path);
    }
}

fn ends_with_path_separator(tokens: &[TokenTree]) -> bool {
    let [.., TokenTree::Punct(first), TokenTree::Punct(second)] = tokens else {
        return false;
    };
    first.as_char() == ':' && first.spacing() == Spacing::Joint && second.as_char() == ':'
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        Meta::List(list) => list.path.is_ident("cfg") && list.tokens.to_string() == "test",
        _ => false,
    })
}
