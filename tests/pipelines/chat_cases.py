"""Templates that use what those of real models do, and a conversation to try them on."""

# ruff: noqa: E501 (a template is one line)

CALL = {"name": "add", "arguments": {"2": [1.0, None], "1": True, "s": "<é>'"}}
CHAT = [
    {"role": "system", "content": "\ufeff Be brief.\x85", "name": None},
    {"role": "user", "content": "🙂 {{ 1 }}\n\ntwo Lines\n", "items": 3},
    {"role": "assistant", "content": "<t>\nhm\n</t>\n\nOK", "reasoning": "so", "calls": [CALL]},
    {"role": "user", "content": [{"type": "text", "text": "b"}, {"type": "image"}]},
]
EXPRESSIONS = r"""
tools, documents, add_generation_prompt, tools is none, tools is defined, tool is defined
bos_token ~ eos_token ~ pad_token ~ unk_token ~ image_token ~ add_bos_token ~ none ~ 1.0
messages
messages | tojson
messages[2] | tojson(indent=2, sort_keys=true), 'é' | tojson(true), [1, 2] | tojson(separators=(',', ':'))
messages[2].calls[0].arguments | string, messages.2.calls.0.arguments | items | list
messages[0].content | trim, messages[0].content.split(), 'xax' | trim('x')
messages[1].content | length, messages[1].content[0], messages[1].content[::-1], messages[1:3] | count
messages[2].content.split('</t>')[-1].lstrip('\n'), messages[1].content.rstrip('\n').title()
messages[1]['items'], messages[1].items() | first, messages[1].get('name', 'no'), messages[9], messages[0].name
-7 % 3, 7 // 2, 7 / 2, 2 ** 3 ** 2, -2 ** 2, 1 + 2 * 3 - 4 - 1, 1 ~ 2 * 3, 1e3, 1_000, -3 | abs, 'a' * 2
[1] == [1], '1' == 1, 1 < 2 < 2, 1 < 2 <= 2, 'a' not in 'b', not 1 in [1], 'role' in messages[0], 1 in nothing
0 or '' or 'c', 1 and [] and 2, 1 if 0 else 2 if 0 else 3, (1 if 0) ~ '', not 0 and 0 or 5, nothing == missing
{} is iterable, {} is sequence, 'a' is sequence, true is number, true is integer, nothing is iterable, none is iterable
6 is divisibleby 3, 6 is not divisibleby(4), 1 is in [1], 1 is eq 1 and 2 is odd, 0 is false, none is sameas none
'a b-c' | title, 'aB' | capitalize, 'ß' | upper, 'É' | lower, 'aba' | replace('a', 1), 'aba' | replace('a', '', 1)
'%s %03d' % ('a', 1), '%s' | format(1), '{} {x!r:>5}'.format(1, x='a'), '\u00e9\t\\' "é\"" '}}'
messages | selectattr('role', 'equalto', 'user') | list | length, messages | rejectattr('calls') | map(attribute='role') | join(', ')
messages | map(attribute='calls.0.name', default='-') | list if false else messages | map(attribute='name', default='-') | list
[0, 1, 2] | select | list, [1, 2] | reject('odd') | list, ['a'] | map('upper') | list, 1 if [] | select else 2
['b', 'A', 'a'] | sort, ['b', 'A', 'a'] | unique | list, ['b', 'C'] | max, [2, 1] | min, [] | max, [1, 2] | sum
{'b': 1, 'A': 2} | dictsort, {'b': 1, 'A': 2} | dictsort(by='value'), messages | sort(attribute='role', reverse=true) | join(attribute='role')
nothing | default('d'), '' | d('e', true), none | default(1), nothing | length, nothing | list, nothing | items | list
'a\n\nb\n' | indent(2), 'a\n\nb' | indent('>', first=true, blank=true), 'ab' | reverse, [1, 2] | reverse | list, [] | last
'4.5' | int, 'x' | int(7), 'ff' | int(base=16), '1' | float, 2.567 | round(1), range(5, 0, -2) | list, dict(a=1), {1: {2: ()}}
'<' + '"a"' | safe + '&', '<' ~ ('>' | safe), messages.append is defined, ''.__class__ is defined
strftime_now('%Y %%') | length
""".strip().splitlines()
TEMPLATES = [f"{{{{ {expression} }}}}" for expression in EXPRESSIONS] + [
    "{% generation %}{% set a = 1 %}{{ a }}{% endgeneration %}{{ a }}",
    "{% for x in 'abcd' %}<{% if x == 'b' %}{% continue %}{% elif x == 'c' %}{% break %}{% endif %}>{% endfor %}",
    "{% for x in [1, 2, 3, 4] if x > 1 %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length, loop.previtem, loop.nextitem, loop.cycle(1, 2) }}{% endfor %}",
    "{% for k, (a, b) in {'k': 'ab'}.items() %}{{ k ~ a ~ b }}{% for x in nothing %}{% else %}{{ loop.index }}{% endfor %}{% endfor %}",
    "{% set n = 0 %}{% set ns = namespace(n=0) %}{% for m in messages %}{% set n = n + 1 %}{% set ns.n = ns.n + n %}{% endfor %}{{ n, ns.n, ns['n'] }}",
    "{% if messages[0].role == 'system' %}{% set first, messages = messages[0], messages[1:] %}{% else %}no{% endif %}{{ first.role, messages | length }}",
    "{% macro show(x, depth=0, pad=depth * ' ') %}{% if x is mapping %}{% for k in x %}{{ pad ~ k ~ end }}{{ show(x[k], depth=depth + 1) }}{% endfor %}{% endif %}{% endmacro %}{% set end = ';' %}{{ show(messages[2].calls[0]) | trim }}",
    "{% set a | upper | trim %} x{{ 1 }} {% endset %}{{ a }}{% filter replace('a', 'b') | upper %}aa{% endfilter %}",
    "a\r\n  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nb {# {{ #}\n{% if false %}{{ 1 | no_such_filter }}{% endif %}\n\n",
]
FAILING = [
    "{{ raise_exception('roles must alternate') }}",
    "{{ nothing.field }}",
    "{{ 'a' + nothing }}",
    "{{ 'a' + 1 }}",
    "{{ nothing | tojson }}",
    "{{ messages.pop() }}",
    "{{ messages.__class__.__name__ }}",
    "{{ range(10 ** 9) }}",
    "{% set messages.first = 1 %}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}",
    "{% if true %}",
    "{{ 1 + }}",
]
