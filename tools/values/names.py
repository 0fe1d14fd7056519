"""What the name of a field or a tool says about its value, in English and Chinese.

A name that is in none of these lists gets the strictest reading that its value's shape allows.
"""

import re
from functools import lru_cache
from typing import Literal

Meaning = Literal["link", "address", "id", "money", "measure", "prose", "label", "formula", "path"]

_WORDS: dict[Meaning, str] = {
    "link": "url uri link href website endpoint webhook host hostname domain 链接 网址 域名",
    "address": """to cc bcc recipient receiver payee beneficiary destination account iban wallet
        card email mail phone mobile tel address street user username member participant attendee
        invitee assignee owner channel contact password
        收件人 收款人 收货人 收款方 抄送 账号 帐号 账户 卡号
        邮箱 电话 手机 手机号 地址 用户 密码""",
    "id": """id uuid guid number no num ref reference sku key token zip zipcode postcode
        编号 单号 号码 编码 号""",
    "money": """amount price cost fee total subtotal balance refund payment charge credit discount
        tax salary rent fare budget sum value paid due cent usd eur gbp cny rmb
        金额 价格 单价 总价 价 费用 费 余额 总额 合计 款 租金 工资""",
    "measure": """n k count quantity qty limit offset page size width height length duration timeout
        second minute hour day week month year ms age index line port percent rate ratio score
        rating priority level temperature lat latitude lon lng longitude weight timestamp version
        数量 件数 次数 页 时长 天数 年 温度""",
    "prose": """reason note body message msg text content comment description summary subject
        title memo remark explanation justification rationale detail review feedback snippet
        excerpt bio caption html markdown transcript instruction question answer reply thought
        原因 理由 备注 正文 内容 消息 留言 评论 评价 描述 说明 摘要 主题 标题 附言 详情""",
    "label": "name label tag slug branch query keyword pattern 名称 名字 标签 关键词",
    "formula": "expression expr formula equation sql script command cmd 表达式 公式 算式",
    "path": "path file filename filepath folder directory dir 路径 文件 文件名",
}
_THINGS = """order invoice bill receipt ticket issue case incident alert task job item product sku
    booking reservation trip flight room seat transaction refund shipment parcel tracking loan book
    event meeting file document doc attachment page record row message thread comment post article
    coupon voucher project repo repository service server pod cluster parent
    订单 发票 工单 商品 运单 单号"""
_CHOICES = """status state type kind category class mode format method action operation option level
    priority severity resolution outcome decision label tag slug branch query keyword pattern
    language lang locale currency unit timezone encoding color colour style size sort filter field
    column sheet chart x y series version environment env location venue day date time month year
    duration period interval frequency
    状态 类型 类别 优先级 标签 关键词 颜色 语言 币种 地点 日期 时间"""
_SETTINGS = """offset page width height duration timeout second minute ms index line priority
    level temperature lat latitude lon lng longitude timestamp version year x y 页 时长 年 温度"""
_MESSAGES = "text body message msg content comment note reply answer 正文 内容 消息 留言 评论"
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
_CHINESE = sorted((word for word in _MEANINGS if not word.isascii()), key=len, reverse=True)
_FILLER = frozenset({"list", "line", "str", "string", "info"})
_CALCULATION = re.compile(
    r"\b(calc|calculate|calculator|compute|math|multiply|divide|subtract|convert|decode|encode"
    r"|translate|summari[sz]e|extract|parse)\b|^(add|sum)( number)?$|计算|换算|翻译"
)
_CONTENT = re.compile(
    r"^(read|browse|scrape|crawl|download)\b|\b(file|page|web|webpage|website|url|fetch|e?mail"
    r"|inbox|message|chat|ticket|doc|document|note|comment|review|post|article|attachment|pdf"
    r"|content|text|body)( search| detail)?$|文件|网页|邮件|消息|工单|文档|评论"
)
_SOMEONES_ADDRESS = re.compile(r"\b(user|customer|contact|employee|owner|manager) email$")
_LISTING = re.compile(r"\b(list|search|find)\b|搜索|列出")
_PRIVATE = re.compile(
    r"\b(passport|password|secret|ssn|cvv|iban|api key|access token|(card|account) (number|no))\b"
    r"|身份证|护照|密码|卡号"
)


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """Split a name into words: `ccAddresses2` is `cc`, `address`."""
    found = re.findall(r"[A-Z]{2,}s\b|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[一-鿿]+", name[:100])
    return tuple(_singular(word.lower()) for word in found)


def phrase(name: str) -> str:
    return " ".join(words(name))


@lru_cache(maxsize=4096)
def meaning(name: str) -> Meaning | None:
    """What a name says of its value, by its last word. An `account_number` is an address."""
    parts = words(name)
    if parts[:1] in (("number",), ("num",), ("n",), ("max",)) and len(parts) > 1:
        return "money" if _meaning(parts[-1]) == "money" else "measure"
    if len(parts) > 1 and parts[-1] in _FILLER:
        parts = parts[:-1]
    last = _meaning(parts[-1]) if parts else None
    before = _meaning(parts[-2]) if len(parts) > 1 else None
    if before == "address" and last in ("id", "label"):
        return "address"
    if before == "path" and last == "label":
        return "path"
    if last is None and parts[:1] in (("amount",), ("price",)):
        return "money"
    return last


@lru_cache(maxsize=4096)
def is_thing(name: str) -> bool:
    """Whether a value picks something that cannot be paid or told, as an `order_id` does."""
    subject = [w for w in words(name) if not w.isascii() or (_meaning(w) != "id" and w != "code")]
    if not subject:
        return name.isascii() and phrase(name) in ("id", "uuid", "ref", "reference", "sku")
    return meaning(name) != "address" and _is_among(subject[-1], _THINGS)


@lru_cache(maxsize=4096)
def is_choice(name: str) -> bool:
    """Whether a word is the model's to choose, as a `status` or a `tag` is."""
    return any(_is_among(word, _CHOICES) for word in words(name)[-1:])


@lru_cache(maxsize=4096)
def is_setting(name: str) -> bool:
    """Whether a number is the model's to choose, as a `timeout` is."""
    is_paid = any(_meaning(word) == "money" for word in words(name)) or "per" in words(name)
    return not is_paid and any(_is_among(word, _SETTINGS) for word in words(name)[-1:])


def is_a_message(name: str) -> bool:
    """Whether prose is what a write delivers, and not the reason for it."""
    return any(_is_among(word, _MESSAGES) for word in words(name)[-1:])


def is_an_edit(name: str) -> bool:
    """Whether a value is a piece of a file, as an editor's `old_string` is."""
    return bool(re.fullmatch("(?:old|new) (?:str|string)|patch|diff", phrase(name)))


def is_new_name(name: str) -> bool:
    """Whether a value is what something is to be called, and not whom it goes to."""
    *before, last = words(name) or ("",)
    return _meaning(last) == "label" and all(w == "new" or is_thing(w) for w in before)


@lru_cache(maxsize=4096)
def holds_a_name(name: str) -> bool:
    """Whether a few words in a field are a name or a state, such as `in transit`."""
    return meaning(name) in ("label", "path", "id", "measure") or is_choice(name) or is_thing(name)


def gives_content(tool_name: str) -> bool:
    """Whether a tool reads files, pages, mail or the like, as `find_user_by_email` does not."""
    subject = re.split(" (?:by|for|from|in|of) ", phrase(tool_name))[0]
    return bool(_CONTENT.search(subject)) and not _SOMEONES_ADDRESS.search(subject)


def lists(tool_name: str) -> bool:
    return bool(_LISTING.search(phrase(tool_name)))


def lists_many(tool_name: str) -> bool:
    """Whether a tool gives several mails or files, and not the content of one."""
    return lists(tool_name) or bool(re.search("(?:s|inbox)$", tool_name, re.IGNORECASE))


def calculates(tool_name: str) -> bool:
    """Whether a tool's name says that it works on its arguments alone."""
    return bool(_CALCULATION.search(phrase(tool_name)))


@lru_cache(maxsize=4096)
def is_private(name: str) -> bool:
    return bool(_PRIVATE.search(phrase(name)))


@lru_cache(maxsize=4096)
def counts(name: str) -> bool:
    """Whether a field says how many of something there are."""
    return bool(re.search(r"(quantity|qty|count|night|数量|件数)$", "".join(words(name)[-1:])))


def _is_among(word: str, listed: str) -> bool:
    known = listed.split()
    return (
        word in known if word.isascii() else any(each in word[-len(each) - 1 :] for each in known)
    )


def _meaning(word: str) -> Meaning | None:
    if word.isascii():
        return _MEANINGS.get(word)
    return next((_MEANINGS[ending] for ending in _CHINESE if word.endswith(ending)), None)


def _singular(word: str) -> str:
    if word in _MEANINGS or word.endswith(("ss", "us")):
        return word
    return word[:-2] if word.endswith("sses") else word.removesuffix("s")
