//! Reads just enough PTX to find its entries, and to reject what plainly does not compile.

/// Every instruction of PTX 9.0, up to its first dot.
const INSTRUCTIONS: &str = "abs activemask add addc alloca and applypriority atom bar barrier bfe bfi bfind bmsk bra \
    brev brkpt brx call clusterlaunchcontrol clz cnot copysign cos cp createpolicy cvt cvta discard div dp2a dp4a \
    elect ex2 exit fence fma fns getctarank griddepcontrol isspacep istypep ld ldmatrix ldu lg2 lop3 mad mad24 madc \
    mapa match max mbarrier membar min mma mov movmatrix mul mul24 multimem nanosleep neg not or pmevent popc \
    prefetch prefetchu prmt rcp red redux rem ret rsqrt sad selp set setmaxnreg setp shf shfl shl shr sin slct sqrt \
    st stackrestore stacksave stmatrix sub subc suld suq sured sust szext tanh tcgen05 tensormap testp tex tld4 trap \
    txq vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vote vset \
    vset2 vset4 vshl vshr vsub vsub2 vsub4 wgmma wmma xor";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Behaviour {
    Returns,
    Traps,
    /// It needs a registered function.
    Computes,
}

#[derive(Debug, PartialEq)]
pub struct Parameter {
    pub offset: usize,
    pub size: usize,
}

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub behaviour: Behaviour,
}

/// The entries of `source`, or the compiler's log.
pub fn compile(source: &str) -> Result<Vec<Entry>, String> {
    let text = without_comments(source);
    let (mut entries, mut start) = (Vec::new(), 0);
    let fail = |at: usize, why: &str| {
        let line = 1 + text[..at].matches('\n').count();
        format!(
            "ptxas application ptx input, line {line}; error   : {why}\nptxas fatal   : Ptx assembly aborted due to errors"
        )
    };
    if !text.trim_start().starts_with(".version") {
        return Err(fail(0, "Missing .version directive at start of file"));
    }
    while let Some(open) = text[start..].find('{').map(|at| start + at) {
        let close =
            open + closing_brace(&text[open..]).ok_or_else(|| fail(open, "Parsing error: missing '}'"))?;
        let header = text[start..open].rsplit(';').next().unwrap_or_default();
        if header.contains(".entry") || header.contains(".func") {
            let behaviour = behaviour(&text[open..close]).map_err(|(at, why)| fail(open + at, &why))?;
            if let Some((_, signature)) = header.split_once(".entry") {
                entries
                    .push(entry(signature, behaviour).ok_or_else(|| fail(open, "Parsing error in .entry"))?);
            }
        }
        start = close + 1;
    }
    Ok(entries)
}

/// What its `.version` directive says.
pub fn version(source: &str) -> Option<(u32, u32)> {
    let text = without_comments(source);
    let (major, minor) =
        text.trim_start().strip_prefix(".version")?.split_whitespace().next()?.split_once('.')?;
    major.parse().ok().zip(minor.parse().ok())
}

/// The name and size of each global variable that `source` defines.
pub fn globals(source: &str) -> Vec<(String, usize)> {
    let global = |statement: &str| {
        let at = statement
            .match_indices(".global ")
            .map(|(at, _)| at)
            .find(|at| statement[..*at].chars().next_back().is_none_or(char::is_whitespace))?;
        let declaration = statement[at..].split('=').next()?;
        let name = declaration.split('[').next()?.split_whitespace().last()?;
        Some((name.into(), layout(declaration)?.0)).filter(|_| !statement.contains(".extern"))
    };
    without_comments(source).split(';').filter_map(global).collect()
}

/// Lines keep their numbers.
fn without_comments(source: &str) -> String {
    let (mut text, mut rest) = (String::new(), source);
    while let Some(at) = rest.find('/') {
        text += &rest[..at];
        rest = &rest[at..];
        let length = match rest.as_bytes().get(1) {
            Some(b'/') => rest.find('\n').unwrap_or(rest.len()),
            Some(b'*') => rest.find("*/").map_or(rest.len(), |end| end + 2),
            _ => 1,
        };
        text.extend(rest[..length].matches('\n'));
        rest = &rest[length..];
    }
    text + rest
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

/// What a body does, or where and why it is wrong.
fn behaviour(body: &str) -> Result<Behaviour, (usize, String)> {
    let (mut first, mut at) = (None, 0);
    for statement in body.split_inclusive(';') {
        let is_directive = |line: &&str| line.trim_start().starts_with(".loc ") || line.contains(".loc\t");
        let lines = statement.lines().filter(|line| !is_directive(line));
        let words = lines.flat_map(|line| line.split([' ', '\t', '{', '}', ';']));
        // What is left after labels and the predicate.
        let mut words =
            words.filter(|word| !word.is_empty() && !word.ends_with(':') && !word.starts_with('@'));
        at += statement.len();
        let Some(name) = words.next().and_then(|word| word.split('.').next()) else { continue };
        let is_prototype = words.next() == Some(":");
        if name.is_empty() || is_prototype {
            continue;
        }
        if !INSTRUCTIONS.split_whitespace().any(|known| known == name) {
            return Err((at, format!("Not a name of any known instruction: '{name}'")));
        }
        first.get_or_insert(match name {
            _ if statement.contains('@') => Behaviour::Computes,
            "ret" | "exit" => Behaviour::Returns,
            "trap" => Behaviour::Traps,
            _ => Behaviour::Computes,
        });
    }
    Ok(first.unwrap_or(Behaviour::Returns))
}

fn entry(signature: &str, behaviour: Behaviour) -> Option<Entry> {
    let (name, list) = signature.split_once('(').unwrap_or((signature, ")"));
    let (mut parameters, mut end) = (Vec::new(), 0_usize);
    for declaration in list.split_once(')')?.0.split(',').filter(|text| !text.trim().is_empty()) {
        let (size, alignment) = layout(declaration)?;
        let offset = end.checked_next_multiple_of(alignment)?;
        end = offset.checked_add(size)?;
        parameters.push(Parameter { offset, size });
    }
    Some(Entry { name: name.split_whitespace().next()?.into(), parameters, behaviour })
}

/// The size and alignment of, say, `.param .align 8 .b8 name[24]`.
fn layout(declaration: &str) -> Option<(usize, usize)> {
    let words = || declaration.split([' ', '\t', '\n', '\r', '.']).filter(|word| !word.is_empty());
    let element =
        words().find_map(|word| word.strip_prefix(['b', 'u', 's', 'f'])?.parse::<usize>().ok())? / 8;
    // After `.ptr`, an alignment is that of what it points at.
    let mut stated = words().take_while(|word| *word != "ptr").skip_while(|word| *word != "align").skip(1);
    let count = match declaration.split_once('[') {
        Some((_, length)) => length.split_once(']')?.0.trim().parse().ok()?,
        None => 1,
    };
    Some((element.checked_mul(count)?, stated.next().map_or(Some(element), |text| text.parse().ok())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "// A comment; with { in it.\n.version 7.0\n.target sm_52\n.address_size 64\n";

    #[test]
    fn finds_entries_and_lays_out_their_parameters() {
        let code = ".global .u32 table[2] = {1, 2};
            .func helper() { ret; }
            .visible .entry work(.param .u32 n, .param .align 8 .b8 pair[24], .param .u64 .ptr .align 16 p) {
                .reg .pred %p; /* bogus; */
                @%p ret;
            $L_end: { st.v2.u32 [%r], {%a, %b}; }
            }
            .entry fault { trap; }
            .entry nop() { ret; }";
        let entries = compile(&format!("{HEAD}{code}")).unwrap();
        let found: Vec<_> = entries.iter().map(|entry| (&*entry.name, entry.behaviour)).collect();
        assert_eq!(
            found,
            [("work", Behaviour::Computes), ("fault", Behaviour::Traps), ("nop", Behaviour::Returns)]
        );
        let layout: Vec<_> = entries[0].parameters.iter().map(|each| (each.offset, each.size)).collect();
        assert_eq!(layout, [(0, 4), (8, 24), (32, 8)]);
    }

    #[test]
    fn says_where_code_is_wrong() {
        let log = compile(&format!("{HEAD}.entry k() {{\n ret;\n bogus.u32 %r;\n}}")).unwrap_err();
        assert!(log.contains("line 7") && log.contains("'bogus'"), "{log}");
        assert!(compile(&format!("{HEAD}.entry k() {{ ret;")).is_err());
        assert!(compile(".entry k() { ret; }").is_err());
    }
}
