"""One form for the wordings of a question, by which the cache of answers knows it again.

Likeness of meaning cannot do this: "from York to Leeds" is nearer to "from Leeds to York" than to
most of its own paraphrases. So every word and sign counts, in its place, unless a rule here says
that it does not. A wording that no rule knows, in any language, is only a miss.
"""

import re
import unicodedata

_HAN = "\u3400-\u9fff"
_QUOTED = re.compile(r"\"[^\"]*\"|“[^”]*”|《[^》]*》|「[^」]*」|(?<!\w)'[^']*'(?!\w)|:\D.*")
_FIRST_WORD = re.compile(r"(?:^|(?<=[.!?] ))[A-Z][a-z']+\b|\bI\b")
_LONGEST = 300

_STOP = "[,.!?。]"
_FULL_STOP = rf"(?<=[\w)])\.|(?<=[a-z]{{2}})!|(?<=[{_HAN}?])!"
"""Not the sign in `cd ..` or `n!`."""
_OPENING = r"(?:wh\w+|how|is|are|can|could|tell|show|list|check|give) |请问"
_TELL = "(?:tell|show|give|get) me|let me know|find out"
_ITEM = r"[^\s']+ \S*\d[^\s']*|today|tomorrow"
_LOOK = "告诉我|(?:查询?|查看|看|问|了解)一下|查查|看看|[查看]下?(?=我)|查[询看](?=我)"
_ATTRIBUTE = "价格|余额|状态|电话|地址|天气|进度|数量|库存|[总金]额"
_REWRITES = [
    # Courtesies and signs at either end.
    (rf"^(?:(?:hi|hello|hey|please|excuse me|[你您]好)(?:{_STOP} ?| ?(?={_OPENING})))+", ""),
    ("^(?:请问|麻烦你?(?=[帮告查]))[, ]*", ""),
    (rf"(?:{_STOP} ?(?:please|thanks|thank you|谢谢你?)|[呢呀啊 ,?。]|{_FULL_STOP})+$", ""),
    # English. "Can you tell me if it is open" asks what "is it open" does.
    (r"^if ", "supposing "),
    (r"\b(where|when|how|there)'s\b", r"\1 is"),
    (rf"\b(what|who|it)'s(?= (?:the|my|y?our|an?|[io]n|at|(?:{_ITEM})'s)\b)", r"\1 is"),
    (r"\b(is|are|was|were|do|does|did|has|have)n't\b", r"\1 not"),
    (r",? (?:right now|at the moment)$| currently\b", ""),
    (rf"^(?:can|could|would) you (?:please )?(?=(?:{_TELL}|check|find|look up|list|show) )", ""),
    (r"^i(?: want|'d like| would like| need) to (?:know|see) |^i was wondering ", ""),
    (rf"^(?:{_TELL}|do you know) |^(?:show|list) (?=the |my |all )", ""),
    (r"^check (?=(?:if|whether|what|where|when|who|how) )", ""),
    (r"^(?:if|whether) (.+?) (is|are|was|were|has|have|can) ", r"\2 \1 "),
    (rf"^(what|where|when|who) ((?:the|my) .+|{_ITEM}) (is|are)$", r"\1 \3 \2"),
    (r"^(today|tomorrow|yesterday),? (?=is |are |do|wh|how )(.+)", r"\2 \1"),
    (r"^which ", "what "),
    (r"^how (?:do|can) i ", "how to "),
    (r"^(?:how much|what) (?:does|do) (.+) cost$", r"how much is \1"),
    (rf"^what (?:is|are) (?=the |my |your |\S+'s |(?:{_ITEM})'s )", ""),
    (r"^the price of ", "how much is "),
    (r"(?<=there )any ", ""),
    (rf"^(who is |)the (\S+(?: \S+)?) (?:of|for) ({_ITEM})$", r"\1\3's \2"),
    (r"^(who is |)the (\S+(?: \S+)?) of ((?:the |my )?\S+(?: \S+)?)$", r"\1\3's \2"),
    (r"(?<=\d)'s\b|^the ", ""),
    # Chinese. Elsewhere 的 counts: 李明的经理 is not 李明经理.
    (rf"(?<=[{_HAN}]) | (?=[{_HAN}])", ""),
    (rf"^(?:能|可以)(?:帮我|帮忙)?(?:{_LOOK})(.+)吗$|^你知道(.+)吗$", r"\1\2"),
    (rf"^请?(?:帮我|帮忙|给我|我想)?(?:{_LOOK}),?|^(?:我想知道|列出)", ""),
    ("^(?:现在|目前)的?", ""),
    ("啥", "什么"),
    ("为何", "为什么"),
    ("何时", "什么时候"),
    ("哪里|哪儿|(?<=在)什么地方", "哪"),
    ("多长时间", "多久"),
    ("(?:怎样|如何)$", "怎么样"),
    ("怎样|如何", "怎么"),
    ("这个?(?=[周月])", "本"),
    ("可不可以|能否", "能不能"),
    ("可以", "能"),
    (r"^(.*?)(?:是否|是不是|有没(?=有)|(.)不(?=\2))(.+)$", r"\1\3吗"),
    ("了没有?$", "了吗"),
    ("^谁是(.+)", r"\1是谁"),
    (f"的(?={_ATTRIBUTE})|(?<=[我你们0-9天周月])的(?=[{_HAN}])", ""),
    ("(?:价格是?多少|什么价格?)$", "多少钱"),
    ("是(?=多少$)|是什么$", ""),
    ("^([^今明昨后前]{1,4})([今明昨]天)([^今明昨后前]*)$", r"\2\1\3"),
]


def canonical(question: str) -> str:
    """A question without its courtesies, in one of the ways to put it.

    Quotations stay whole, and so does what follows a colon.
    """
    if len(question) > _LONGEST:
        return question
    widths = (unicodedata.normalize("NFKC", c) if c >= "\uff00" else c for c in question)
    text = " ".join("".join(widths).replace("’", "'").split())
    quoted, text = _QUOTED.findall(text), _FIRST_WORD.sub(lambda word: word[0].lower(), text)
    for pattern, form in _REWRITES:
        text = re.sub(pattern, form, text).strip()
    return "\n".join([text, *quoted])
