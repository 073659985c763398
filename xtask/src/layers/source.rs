//! Reads a crate's modules: what each defines, imports and mentions, outside its tests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, mem};

use proc_macro2::{Delimiter, Ident, Spacing, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Item, ItemMod, Lit, Meta, Token, UseTree};

use crate::task::Result;

pub struct Crate {
    /// By their paths from the root.
    pub modules: BTreeMap<Vec<String>, Module>,
}

#[derive(Default)]
pub struct Module {
    /// Where the files of its children are.
    pub folder: PathBuf,
    /// The names of its own items.
    pub items: BTreeSet<String>,
    /// Each name that a `use` brings in, or `*`, and the path that it stands for.
    pub imports: Vec<(String, Vec<String>)>,
    pub mentions: Vec<Mention>,
}

/// A path, as the source has it.
pub struct Mention {
    pub path: Vec<String>,
    pub is_use: bool,
    pub file: PathBuf,
    pub line: usize,
}

impl Crate {
    pub fn read(root: &Path) -> Result<Self> {
        let mut reader = Reader::default();
        reader.module().folder = root.with_file_name("");
        reader.read_file(root);
        reader.error.map_or(Ok(Self { modules: reader.modules }), |error| Err(error.into()))
    }
}

#[derive(Default)]
struct Reader {
    modules: BTreeMap<Vec<String>, Module>,
    /// The path of the module being read.
    here: Vec<String>,
    file: PathBuf,
    /// Set by an attribute, until the end of what it is attached to.
    is_test_only: bool,
    error: Option<String>,
}

impl Reader {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.here.clone()).or_default()
    }

    fn read_file(&mut self, path: &Path) {
        let outer = mem::replace(&mut self.file, path.into());
        match fs::read_to_string(path).map(|text| syn::parse_file(&text)) {
            Ok(Ok(file)) => self.visit_file(&file),
            Ok(Err(error)) => {
                let line = error.span().start().line;
                self.error = Some(format!("{}:{line}: {error}", path.display()));
            }
            Err(error) => self.error = Some(format!("{}: {error}", path.display())),
        }
        self.file = outer;
    }

    fn mention(&mut self, path: &[Ident], is_use: bool) {
        let Some(last) = path.last().filter(|_| !self.is_test_only) else { return };
        let (file, line) = (self.file.clone(), last.span().start().line);
        self.module().mentions.push(Mention { path: words(path), is_use, file, line });
    }

    fn import(&mut self, prefix: &[Ident], tree: &UseTree) {
        let with = |last: &Ident| [prefix, std::slice::from_ref(last)].concat();
        let (name, path) = match tree {
            UseTree::Path(path) => return self.import(&with(&path.ident), &path.tree),
            UseTree::Group(all) => return all.items.iter().for_each(|it| self.import(prefix, it)),
            UseTree::Name(it) if it.ident == "self" => (words(prefix).pop(), prefix.to_vec()),
            UseTree::Name(it) => (Some(it.ident.unraw().to_string()), with(&it.ident)),
            UseTree::Rename(it) => (Some(it.rename.unraw().to_string()), with(&it.ident)),
            UseTree::Glob(_) => (Some("*".into()), prefix.to_vec()),
        };
        self.mention(&path, true);
        self.module().imports.extend(name.map(|name| (name, words(&path))));
    }

    /// Finds the paths in a macro's body, which need not parse. Each continues `prefix`.
    fn scan(&mut self, prefix: &[Ident], tokens: TokenStream) {
        let (mut path, mut after_colons) = (prefix.to_vec(), true);
        let mut tokens = tokens.into_iter().peekable();
        while let Some(token) = tokens.next() {
            let is_colon =
                |token: &TokenTree| matches!(token, TokenTree::Punct(it) if it.as_char() == ':');
            let is_joint = matches!(&token, TokenTree::Punct(it) if it.spacing() == Spacing::Joint);
            if is_colon(&token) && is_joint && tokens.next_if(is_colon).is_some() {
                after_colons = true;
                continue;
            }
            let continues = mem::take(&mut after_colons);
            if !continues {
                self.mention(&mem::replace(&mut path, prefix.to_vec()), false);
            }
            match token {
                TokenTree::Ident(name) => path.push(name),
                TokenTree::Group(group) if continues && group.delimiter() == Delimiter::Brace => {
                    self.scan(&path, group.stream());
                }
                TokenTree::Group(group) => self.scan(&[], group.stream()),
                _ => {}
            }
        }
        self.mention(&path, false);
    }
}

/// Visits each of these kinds of node so that `#[cfg(test)]` on one reaches to its end.
macro_rules! scopes_of_attributes {
    ($($visit:ident: $node:ident),*) => {$(
        fn $visit(&mut self, node: &syn::$node) {
            let outer = self.is_test_only;
            visit::$visit(self, node);
            self.is_test_only = outer;
        }
    )*};
}

impl Visit<'_> for Reader {
    scopes_of_attributes!(
        visit_arm: Arm, visit_expr: Expr, visit_field: Field, visit_field_value: FieldValue,
        visit_fn_arg: FnArg, visit_foreign_item: ForeignItem, visit_impl_item: ImplItem,
        visit_stmt: Stmt, visit_trait_item: TraitItem, visit_variant: Variant
    );

    fn visit_item(&mut self, item: &Item) {
        let outer = self.is_test_only;
        visit::visit_item(self, item);
        if let Some(name) = name_of(item).filter(|_| !self.is_test_only) {
            let name = name.unraw().to_string();
            if let Item::Macro(it) = item
                && it.attrs.iter().any(|attribute| attribute.path().is_ident("macro_export"))
            {
                let path = [&self.here[..], std::slice::from_ref(&name)].concat();
                self.modules.entry(Vec::new()).or_default().imports.push((name.clone(), path));
            }
            self.module().items.insert(name);
        }
        self.is_test_only = outer;
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        item.attrs.iter().for_each(|attribute| self.visit_attribute(attribute));
        if self.is_test_only {
            return;
        }
        let name = item.ident.unraw().to_string();
        let mut folder = self.module().folder.join(&name);
        let file = match item.attrs.iter().find_map(path_attribute) {
            Some(path) => {
                let file = self.file.with_file_name(path);
                folder = file.with_file_name("");
                file
            }
            None if folder.join("mod.rs").is_file() => folder.join("mod.rs"),
            None => folder.with_extension("rs"),
        };
        self.here.push(name);
        self.module().folder = folder;
        match &item.content {
            Some((_, items)) => items.iter().for_each(|item| self.visit_item(item)),
            None => self.read_file(&file),
        }
        self.here.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        item.attrs.iter().for_each(|attribute| self.visit_attribute(attribute));
        if !self.is_test_only && item.leading_colon.is_none() {
            self.import(&[], &item.tree);
        }
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        let Meta::List(list) = &attribute.meta else { return };
        match list.path.is_ident("cfg") {
            true => self.is_test_only |= list.parse_args().is_ok_and(|it| needs_tests(&it)),
            false => self.scan(&[], list.tokens.clone()),
        }
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(&[], call.tokens.clone());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            let names: Vec<_> = path.segments.iter().map(|segment| segment.ident.clone()).collect();
            self.mention(&names, false);
        }
        visit::visit_path(self, path);
    }

    /// `pub(in crate::a)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn words(path: &[Ident]) -> Vec<String> {
    path.iter().map(|name| name.unraw().to_string()).collect()
}

fn name_of(item: &Item) -> Option<&Ident> {
    Some(match item {
        Item::Const(it) => &it.ident,
        Item::Enum(it) => &it.ident,
        Item::Fn(it) => &it.sig.ident,
        Item::Macro(it) => it.ident.as_ref()?,
        Item::Static(it) => &it.ident,
        Item::Struct(it) => &it.ident,
        Item::Trait(it) => &it.ident,
        Item::Type(it) => &it.ident,
        Item::Union(it) => &it.ident,
        _ => return None,
    })
}

/// The file that `#[path = "..."]` names.
fn path_attribute(attribute: &Attribute) -> Option<String> {
    let pair = attribute.meta.require_name_value().ok().filter(|it| it.path.is_ident("path"))?;
    let Expr::Lit(syn::ExprLit { lit: Lit::Str(path), .. }) = &pair.value else { return None };
    Some(path.value())
}

/// Whether the condition of a `cfg` can hold only in tests.
fn needs_tests(condition: &Meta) -> bool {
    let Meta::List(list) = condition else {
        return condition.path().is_ident("test") || condition.path().is_ident("doctest");
    };
    let parts = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
    parts.is_ok_and(|parts| {
        list.path.is_ident("all") && parts.iter().any(needs_tests)
            || list.path.is_ident("any") && parts.iter().all(needs_tests)
    })
}
