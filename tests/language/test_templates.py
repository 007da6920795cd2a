"""Templates evaluate as in Jinja's sandbox, except where the language says otherwise."""

import pytest
from jinja2 import StrictUndefined, UndefinedError
from jinja2.defaults import DEFAULT_FILTERS
from jinja2.sandbox import SandboxedEnvironment

from dsl2graph.core.values import to_data
from dsl2graph.flow.template import Template, TemplateFailed
from dsl2graph.language.source import Place
from dsl2graph.templates import BadSyntax
from dsl2graph.templates.library import FILTERS

JINJA = SandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
NAMES = {
    "text": "  Hello <b>wide</b> world\nof 茶 at https://example.com  ",
    "n": 7,
    "price": -2.567,
    "nothing": None,
    "xs": [3, 1, 2, 3],
    "words": ["b", "A", "c"],
    "order": {"b": 1, "A": 2},
    "rows": [
        {"k": "x", "v": 2, "in": {"z": 1}},
        {"k": "y", "v": 0, "in": {"z": 2}},
        {"k": "x", "v": 5, "in": {"z": 3}},
    ],
    "主题": "茶",
}
TEXT_CALLS = """capitalize; center(70); e; forceescape; indent; indent(2, true); indent('> '); lower; upper; title;
    trim;
    trim(' H'); replace('l', 'L'); replace('l', 'L', 1); striptags; truncate(20); truncate(12, true, '…', 0); wordcount;
    wordwrap(9); urlize; urlencode; length; first; last; reverse; list; string; safe; default('x')"""
LIST_CALLS = """batch(3) | list; batch(3, 0) | list; slice(3) | list; slice(3, 0) | list; count; first; last; max; min;
    sum; sum(start=1); join; join('-'); sort; sort(reverse=true); unique | list; reverse | list; select('odd') | list;
    reject('gt', 2) | list; select('in', [1, 2]) | list; select('divisibleby', 3) | list; map('string') | list;
    map('float') | list; select | list"""
ROW_CALLS = """map(attribute='k') | list; map(attribute='in.z') | sum; map(attribute='no', default=0) | list;
    selectattr('v') | list; rejectattr('k', 'eq', 'x') | list; selectattr('no', 'defined') | list; sum(attribute='v');
    selectattr('v', '>', 1) | map(attribute='k') | join; sort(attribute='k,v'); sort(true, attribute='v');
    max(attribute='v'); unique(attribute='k') | list; join(', ', 'k'); groupby('k') | map(attribute='grouper') | list;
    selectattr('k', 'eq', 'z') | first | default('none'); map(attribute='no') | map('default', 1) | list;
    map(attribute='no') | select('defined') | list"""
OTHERS = """n // 2; n / 2; -n % 3; 2 ** n; -n; +n; 1 < n <= 7; 1 < n < 3; n in xs; n not in xs; 'b' in order; xs + [1];
    xs * 2;
    '-' * n; 'a' + 'b'; n ~ 主题; xs[1:]; xs[::-1]; xs[-1]; xs.0; text[2:7]; order['A']; rows[0]['in'].z; n if n else 0;
    nothing or 'x'; n and 'x'; not xs; {'a': n}; (1, 2); price | abs; price | round; price | round(1, 'floor');
    price | int;
    '3.7' | int; '3.5' | float; 'x' | int(5); 'x' | float(default=1.5); 'ff' | int(base=16); 12345 | filesizeformat;
    '%s: %.1f' | format('a', price); '%(a)s' | format(a=1); '%05d' % n; '%s-%s' % (1, 2); '{:.1f} {}'.format(price, n);
    '{a:>4}'.format(a=主题); order | dictsort; order | dictsort(by='value'); order | items | list; order | list;
    order | xmlattr; order | urlencode; order | length; order.get('z', 1); order.keys() | list; order.values() | sum;
    words | sort; words | max; '' | default('x', true); missing | default(1); order.no | default(1); text.split();
    {1: 'low', 2: 'high'}.get(1, '?'); {true: 'pay', false: 'hold'}[n > 1]; {10: 'a', 9: 'b'} | dictsort; {1: 2} | list;
    rows | groupby('k') | map('first') | list; (rows | groupby('k'))[0][1]; -0.0; xs[true]; '2.5' | int(0, 16);
    text.strip().startswith(('H', 'x')); text.partition('<')[0]; ', '.join(words); text.splitlines(); xs.index(2);
    range(1, n, 2) | list; n is odd; n is even; n is number; n is integer; price is float; text is string;
    order is mapping; xs is sequence; xs is iterable; nothing is none; n is not none; missing is defined; n is in xs;
    missing is undefined; true is boolean; true is true; n is sameas true; 'a' is lower; n is divisibleby 7; n is ge 7;
    nothing == none; nothing == 'a'; 1 == 1.0; [1] == [1]; 'a' < 'b'; 1_000; 'a' 'b'; '\\u8336\\n'; [1] | random"""


def calls(subject, listed):
    return [subject + call.strip() for call in listed.split(";")]


def evaluate(source, mode="expression", names=NAMES):
    return Template(source, mode, Place()).evaluate(names)


@pytest.mark.parametrize(
    "source",
    calls("text | ", TEXT_CALLS) + calls("xs | ", LIST_CALLS) + calls("rows | ", ROW_CALLS) + calls("", OTHERS),
)
def test_an_expression_agrees_with_jinja(source):
    wanted = JINJA.compile_expression(source)(**NAMES)
    wanted = str.__str__(wanted) if isinstance(wanted, str) else to_data(wanted)
    assert (found := evaluate(source)) == wanted
    assert type(found) is type(wanted)


@pytest.mark.parametrize(
    "source",
    [
        "{% for x in xs if x > 1 %}{{ loop.index }}/{{ loop.length }}:{{ x }}{{ ',' if not loop.last }}{% endfor %}\n",
        "{% for x in xs %}{{ loop.previtem | default('-') }}{{ loop.nextitem | default('-') }}{% endfor %}",
        "{% for x in [] %}a{% else %}{% set n = 1 %}b{% endfor %}{{ n }}",
        "{% for k, v in order.items() -%}\n  {{ k }}={{ v }}\n{%- endfor %}",
        "{% for k, group in rows | groupby('k') %}{{ k }}{{ group | length }}{% endfor %}",
        "{% for group in rows | groupby('k') %}{{ group.grouper }}{{ group.list | length }}{% endfor %}",
        "{% for a in [1, 2] %}{% for b in [1] %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
        "{% for x in xs %}{% set n = n + x %}{{ n }} {% endfor %}{{ n }}",
        "{% if n > 9 %}a{% elif text %}{% set n = 1 %}b{% else %}c{% endif %}{{ n }}",
        "{% set a, b = 1, 2 %}{{ a }}{{ b }} {% raw %}{{ x }}{% endraw %} {a} {{ '{{' }}",
    ],
)
def test_a_template_agrees_with_jinja(source):
    assert evaluate(source, "text") == SandboxedEnvironment(keep_trailing_newline=True).from_string(source).render(
        NAMES
    )


def test_every_filter_of_jinja_is_there():
    assert set(DEFAULT_FILTERS) <= set(FILTERS)


@pytest.mark.parametrize(
    ("source", "mode", "wanted"),
    [
        ("{{ xs }}", "value", [3, 1, 2, 3]),
        ("{{ n }} ", "value", "7 "),
        ("{{ n }}{{ n }}", "value", "77"),
        ("{{ n }}", "text", "7"),
        ("{{ [主题, true] }} {{ false }}{{ nothing }} {#x#}", "text", '["茶", true] false {#x#}'),
        ({"{{ 主题 }}": ["{{ n }}", 1]}, "value", {"茶": [7, 1]}),
        ("{{ '{{ n }}' }}", "text", "{{ n }}"),
        ("{{ n > 1 }}", "condition", True),
        ("len({{ xs }}) > 1", "condition", True),
        ("'{{ 主题 }}' == '茶'", "condition", True),
        ("'{{ text }}' == text", "condition", True),
        ("nothing", "condition", False),
        ("xs and n", "condition", True),
        ("{'items': 1}.items", "expression", 1),
        ("nothing | default(1)", "expression", 1),
        ("nothing.a.b | default(1)", "expression", 1),
        ("data.n", "expression", 7),
        ("[{1: {true: n}}]", "expression", [{"1": {"true": 7}}]),
        ("[{'1': 'a'}[1], {'1': 'a'}.get(1), {'true': 'a'}[true], 1 in {'1': 0}]", "expression", ["a", "a", "a", True]),
        ("[{'k': 1}] | groupby('k')", "expression", [{"grouper": 1, "list": [{"k": 1}]}]),
        ("{% for k, xs in [{'grouper': 1, 'list': [2]}] %}{{ k }}{{ xs }}{% endfor %}", "text", "1[2]"),
        ("missing | map(attribute='x') | sum | default(0)", "expression", 0),
        ("[] | map(attribute='x') | max | default(0)", "expression", 0),
        ("[{'x': 5}, {}] | map(attribute='x', default=0) | sum | default(0)", "expression", 5),
        ("'<' | e | e", "expression", "&amp;lt;"),
        ("{'b': 主题, 'a': '<'} | tojson", "expression", '{"b": "茶", "a": "<"}'),
        ("'{\"a\": [1.5]}' | from_json", "expression", {"a": [1.5]}),
        ("['no' | from_json('else'), '1' | from_json(0)]", "expression", ["else", 1]),
        ("[null, true, ['a'], 'b'] | map('as_python') | join(' ')", "expression", "None True ['a'] b"),
        ("'a;b\\n1;2' | from_csv", "expression", [{"a": "1", "b": "2"}]),
        ("'a|b\\n1|2' | from_csv", "expression", [{"a": "1", "b": "2"}]),
        ("'a|b|c,d\\n1|2,3' | from_csv", "expression", [{"a|b|c": "1|2", "d": "3"}]),
        ("len((('a\\n' ~ 'x' * 200000) | from_csv)[0].a)", "expression", 200000),
        ("[len(xs), min(xs), max(1, 2), sum(xs), abs(-1), round(2.56, 1)]", "expression", [4, 1, 2, 9, 1, 2.6]),
        (
            "[int('3'), float(1), str(true), sorted(xs)[0], any(xs), all([])]",
            "expression",
            [3, 1, "true", 1, True, True],
        ),
    ],
)
def test_the_language_s_own_rules(source, mode, wanted):
    assert evaluate(source, mode) == wanted


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("missing", "`missing` is not set"),
        ("order.a", "did you mean `A`"),
        ("xs.length", "len(x)"),
        ("[order] | groupby('no')", "has no field"),
        ("xs[9]", "its length is 4"),
        ("text", "neither true nor false"),
        ("n and order", "neither true nor false"),
        ("not text", "neither true nor false"),
        ("any(words)", "neither true nor false"),
        ("text == 1", "cannot compare"),
        ("'true' == true", "cannot compare"),
        ("'3' in xs", "cannot compare"),
        ("nothing > 1", "cannot compare"),
        ("text | int", "is not a number"),
        ("float('nan')", "is not a number"),
        ("'NaN' | from_json", "is not JSON"),
        ("text + 1", "join text with `~`"),
        ("{xs: 1}", "cannot be a key"),
        ("-text", "`-` cannot take text"),
        ("rows | sum(start=[])", "cannot add a mapping"),
        ("order[1:]", "can be sliced"),
        ("(-1) ** 0.5", "no such power"),
        ("'{0.real}'.format(n)", "has no field"),
        ("n | attr('real')", "has no field"),
        ("n['__class__']", "has no field"),
        ("xs | map(attribute='__class__') | list", "has no field"),
    ],
)
def test_nothing_turns_into_null_or_false_silently(source, said):
    with pytest.raises(TemplateFailed) as failure:
        evaluate(source, "condition")
    assert said in str(failure.value)


@pytest.mark.parametrize("source", ["n.__class__", "xs.append(1)", "lipsum()", "steps", "steps[n]", "data[n]", "1e999"])
def test_what_is_not_data_is_refused_before_the_run(source):
    with pytest.raises(BadSyntax):
        _ = Template(source, "expression", Place()).reads


@pytest.mark.parametrize(
    "source",
    [
        "{{ 9 ** (9 ** 9) }}",
        "{{ 9.9 ** 999 }}",
        "{{ 'a' * 10 ** 10 }}",
        "{{ [[0] * 10 ** 5] * 10 ** 5 }}",
        "{{ 'a' | center(10 ** 10) }}",
        "{{ 'a\\nb' | indent(10 ** 10) }}",
        "{{ 'a'.zfill(10 ** 10) }}",
        "{{ 'a'.ljust(10 ** 10) }}",
        "{{ '%9999999999d' % 1 }}",
        "{{ '{:9999999999}'.format(1) }}",
        "{{ ('a' * 10 ** 5) | replace('a', 'b' * 10 ** 5) }}",
        "{{ range(10 ** 5) | join('b' * 10 ** 5) }}",
        "{{ [1] | batch(10 ** 10, 0) }}",
        "{{ [1] | slice(10 ** 10) }}",
        "{{ [[1]] | tojson(10 ** 10) }}",
        "{{ ('a' * 10 ** 7) | sort }}",
        "{{ range(100) | map('center', 10 ** 7) }}",
        "{{ range(10 ** 10) }}",
        "{% set a = 'a' * 10 ** 7 %}{% for x in [a] * 4 + [''] * 9 %}{{ x }}{{ x }}{% endfor %}",
        "{% set a = 'a' * 10 ** 7 %}{% for x in range(99) %}{% if true %}{{ a }}{% endif %}{% endfor %}",
        "{% for x in range(10 ** 6) %}" + "a" * 60 + "{% endfor %}",
        "{% for x in range(10 ** 3) %}{% for y in range(900) if true %}" + "a" * 60 + "{% endfor %}{% endfor %}",
        "{% for a in range(10 ** 6) %}{% for b in range(10 ** 6) %}{% endfor %}{% endfor %}",
        "{% for a in range(10 ** 5) %}{{ len('a' * 10 ** 7) }}{% endfor %}",
        "{% set a = ['a' * 10 ** 5] %}" + "{% set a = a + a %}" * 20,
        "{% set a = range(20) %}" + "{% set a = a + [a] %}" * 40,
        "{% set a = [1] %}" + "{% set a = [a, a] %}" * 40,
    ],
    ids=lambda source: source[:50],
)
def test_a_huge_value_is_refused(source):
    with pytest.raises(TemplateFailed, match="limit"):
        evaluate(source, "text")


def test_a_text_near_the_limit_can_be_printed_from_nested_tags():
    source = "{% if n %}<{% for x in xs %}{% for y in [1] %}{{ big }}.{% endfor %}{% endfor %}>{% endif %}"
    assert len(evaluate(source, "text", NAMES | {"big": "a" * 10**7})) == 4 * 10**7 + 6


def test_keys_that_would_collide_in_state_are_refused():
    with pytest.raises(TemplateFailed, match="both become the text `1`"):
        evaluate("{1: 'a', '1': 'b'}")


def test_a_long_loop_names_the_field_that_one_item_lacks():
    with pytest.raises(TemplateFailed, match="`row` has no field `k`"):
        evaluate("{% for row in rows * 9 + [{}] %}{{ row.k }}{% endfor %}", "text")


def test_each_evaluation_has_the_whole_allowance():
    assert [evaluate("len('a' * 4 * 10 ** 7)") for _ in range(8)] == [4 * 10**7] * 8


def test_a_file_is_of_one_kind_by_its_ending():
    files = "['file:9f/图.PNG', 'a.mp3', 'b.mov', 'c.pdf', 'README', '', null]"
    found = [evaluate(f"{files} | select('{kind}')") for kind in ("image", "audio", "video", "document")]
    assert found == [["file:9f/图.PNG"], ["a.mp3"], ["b.mov"], ["c.pdf", "README"]]


OVER_ITEMS = """map(attribute='x') | sum; map(attribute='x.y') | sum; map('attr', 'x') | sum; sum(attribute='x');
    selectattr('x') | list; selectattr('x', 'gt', 1) | list; rejectattr('x', 'eq', 5) | list; sort(attribute='x');
    selectattr('x', 'in', [5]) | list; groupby('x'); max(attribute='x'); unique(attribute='x') | list; join(',', 'x');
    map('list') | map('first') | join"""


@pytest.mark.parametrize("guard", [" | default(0)", " is defined"])
@pytest.mark.parametrize("source", calls("rows | ", OVER_ITEMS))
def test_as_in_jinja_no_guard_hides_what_one_item_lacks(source, guard):
    names = {"rows": [{"x": 5}, {"x": 7}, {}]}
    with pytest.raises(UndefinedError):
        JINJA.compile_expression(f"({source}){guard}")(names)
    with pytest.raises(TemplateFailed, match="selectattr"):
        evaluate(f"({source}){guard}", names=names)


LESS = "9.333333333333333333"
MORE = "10.666666666666666667"


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("less < more and less > 5 and less < '9.333333333333333334'", True),
        ("[more, 2.5, less] | sort", [2.5, LESS, MORE]),
        ("[[less, more] | max, [more, less] | min, max(less, more), min([more, less])]", [MORE, LESS, MORE, LESS]),
        ("sorted([less, more], reverse=true)", [MORE, LESS]),
        ("[{'p': less}, {'p': more}] | sort(attribute='p', reverse=true) | first", {"p": MORE}),
        ("[{'a': 1, 'p': more}, {'a': 1, 'p': less}] | sort(attribute='a,p') | first", {"a": 1, "p": LESS}),
        ("['a', less, more] | sort", [MORE, LESS, "a"]),
    ],
)
def test_decimals_that_stayed_text_are_ordered_by_size(source, wanted):
    assert evaluate(source, names={"less": LESS, "more": MORE}) == wanted


def test_rounding_such_a_decimal_says_how():
    with pytest.raises(TemplateFailed, match=r"\| float"):
        evaluate("less | round(2)", names={"less": LESS})
