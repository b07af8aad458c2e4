"""The gradient rules of the primitives, by the op's name.

`rule(node, at)` runs when a node is made, for each tracked source `node.srcs[at]`. It returns a
function and what that function needs: `(function, *saved)`. The backward pass calls
`function(g, *saved)` with the node's gradient. The result may still be broadcast or promoted.

Saved nodes stay in memory until then, so a rule saves as few as it can. It may save `node` itself,
but the function must not close over any node.
"""

from pyweb_tensor._src.autograd.rules import elementwise, movement, reductions, routines
from pyweb_tensor._src.graph.node import Rule

RULES: dict[str, Rule] = {
    **elementwise.RULES,
    **reductions.RULES,
    **movement.RULES,
    **routines.RULES,
}
