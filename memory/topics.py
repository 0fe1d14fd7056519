"""Common subjects of preferences, in English and Chinese: their values, and when they matter."""

import re
from functools import lru_cache
from typing import NamedTuple

from surestep.state.memories import Memory


class Topic(NamedTuple):
    values: str
    """Choices that exclude each other, parted by commas. `|` parts the spellings of one."""
    context: str = ""
    """What a statement must also say, where the values alone could mean something else."""
    occasion: str = ""
    """What a task says when the topic bears on it. If empty, it bears on every task."""
    generic: str = ""
    """Given where one can want one value for invoices and another for alerts: the words that
    name no such purpose."""


_REPLY = (
    "repl|answer|respon|explan|explain|messages?|talk|speak|writ|回答|回复|答复|解释|说|写|交流"
)
_TRAVEL = "fl(?:y|ight)|plane|train|seat|trip|travel|机票|航班|飞|火车|高铁|座|出差"
_FOOD = (
    "eat|food|meal|lunch|dinner|breakfast|restaurant|dish|cook|recipe|snack|cake|menu|grocer"
    "|吃|餐|饭|菜|外卖|食"
)
_BUY = "order|buy|purchas|pay|book|refund|checkout|买|付|订|下单|退款"

TOPICS = {
    "language": Topic(
        "english|英[文语], chinese|mandarin|中文|汉语|普通话, french|法[文语], german|德[文语], "
        "spanish|西班牙语, japanese|日[文语], korean|韩[文语], portuguese|葡萄牙语, "
        "italian|意大利语, russian|俄[文语], dutch|荷兰语, arabic|阿拉伯语, cantonese|粤语",
        f"{_REPLY}|language|(?:use|prefer|switch(?:ed)? to) \\w+(?: now| from.*)?\\W*$|用|语言",
        generic=f"{_REPLY}|language|语言|沟通|跟",
    ),
    "length": Topic(
        "short(?:er)?|brief|concise|terse|简短|简洁|简单点|短一?点, "
        "long(?:er)?|detail(?:ed|s)?|thorough|in depth|详细|详尽|长一?点",
        _REPLY,
    ),
    "tone": Topic(
        "formal|正式, casual|informal|随意|口语化?",
        f"{_REPLY}|tone|语气",
        generic=f"{_REPLY}|tone|语气|一点",
    ),
    "units": Topic(
        "metric|kilomet\\w+|kilograms?|公制|公里|公斤, imperial|miles|英制|英里", "units?|use|in|用"
    ),
    "temperature": Topic("celsius|摄氏度?, fahrenheit|华氏度?"),
    "currency": Topic(
        "dollars|usd|美元, euros?|eur|欧元, sterling|gbp|英镑, yuan|rmb|cny|人民币, yen|jpy|日元",
        "^\\D*$",
        f"{_BUY}|price|cost|how much|quote|价|钱|费",
        generic="price|amount|cost|currency|quote|价格|金额|报价|显示|结算",
    ),
    "contact": Topic(
        "e-?mails?|邮件|邮箱, phone|calls?|电话, sms|texts?|短信, wechat|微信, slack, whatsapp, "
        "teams, dingtalk|钉钉, feishu|飞书",
        "contact|reach|notif|updates?|(?:by|via|over) (?:e-?mail|phone|sms|text|slack)"
        "|whatsapp|wechat|(?:e-?mail|text|phone) me"
        "|prefer \\w+(?: calls?| messages?)?(?: now| to.*| over.*)?\\W*$"
        "|联系|通知|找我|提醒|[给发]我",
        "contact|reach|notif|send|remind|let me know|联系|通知|发给|发送|提醒",
        generic="contact|reach|notif|update|message|via|联系|通知|有事|找|通",
    ),
    "format": Topic(
        "pdfs?, csvs?, excel|xlsx, docx, markdown",
        occasion="report|export|file|document|invoice|报告|报表|导出|文件|发票",
        generic="format|file|export|格式|文件|导出",
    ),
    "seat": Topic("window|靠?窗, aisle|靠?[过走]道", "seats?|sit|aisle|座|坐|靠", _TRAVEL),
    "cabin": Topic(
        "economy|经济舱|二等座, business class|商务[舱座]|公务舱, first class|头等舱|一等座",
        f"{_TRAVEL}|class|book|舱",
        _TRAVEL,
    ),
    "payment": Topic(
        "(?:credit |debit )?card|visa|信用卡|银行卡, paypal, cash|现金, alipay|支付宝, "
        "wechat|微信, bank transfer|转账, store credit|余额",
        "pay|refund|charge|付|退款|退到",
        _BUY,
        generic="pay|charge|付款|支付",
    ),
    "shipping": Topic(
        "express|overnight|加急, standard|普通, dhl, fedex, ups, 顺丰, 京东, 圆通, 中通, 韵达",
        "ship|deliver|courier|parcel|快递|寄|发货|配送|物流",
        "ship|deliver|order|parcel|快递|寄|发货|下单",
        generic="ship|deliver|courier|parcel|order|快递|寄|发货|配送|物流|东西",
    ),
    "diet": Topic(
        "vegetarian|吃素|素食, vegan|纯素, pescatarian, eat(?:ing)? meat|吃肉|吃荤", occasion=_FOOD
    ),
    "spice": Topic("spicy|辣, mild|清淡", occasion=_FOOD),
    "drink": Topic(
        "coffee|咖啡, tea|茶",
        "prefer|switch|instead|favou?rite|[更最]喜欢|[更最]爱|改|只喝",
        f"{_FOOD}|drink|喝|饮",
        generic="favou?rite",
    ),
    "time of day": Topic(
        "mornings?|上午|早上, afternoons?|下午, evenings?|晚上",
        "meeting|appointment|deliver|flight|会|预约|送货|航班",
        "schedul|meeting|appointment|deliver|flight|安排|会议|开会|预约|送货|航班",
        generic="time|开|放",
    ),
}
_UNLISTED = {
    "name": "",
    "food": _FOOD,
    "travel": _TRAVEL,
    "home": "weather|near|local|ship|deliver|天气|附近|寄",
    "address": "ship|deliver|order|寄|发货|下单",
}
_BROAD = {
    "food": f"{_FOOD}|allerg|intoleran|过敏|忌口",
    "travel": _TRAVEL,
    "address": "address|地址",
}
_SIGNS = {
    "home": "mov(?:ed|ing)|relocat|liv(?:e|ing)|based|搬|住|定居",
    "name": "name|call me|go by|叫|称呼",
    "diet": "meat|fish|肉|荤|素",
}
"""Words by which a later statement can be about a topic while it names none of its values."""


@lru_cache(maxsize=512)
def pattern(spellings: str, whole: bool = False) -> re.Pattern[str]:
    """Matches at the start of an English word, or anywhere in Chinese."""
    start = "(?:(?<![a-z])|(?![a-z]))"
    return re.compile(f"{start}(?:{spellings}){start if whole else ''}", re.I)


def mentioned(statement: str) -> list[str]:
    return [
        name
        for name, topic in TOPICS.items()
        if values(name, statement) and pattern(topic.context).search(statement)
    ]


def values(name: str, text: str) -> set[int]:
    choices = TOPICS[name].values.split(", ")
    return {number for number, choice in enumerate(choices) if pattern(choice, True).search(text)}


def of(memory: Memory) -> frozenset[str]:
    return _of(memory.key, f"{memory.text} {memory.cue}".strip())


@lru_cache(maxsize=20_000)
def _of(key: str, text: str) -> frozenset[str]:
    broad = (name for name in _BROAD if is_about(name, text))
    return frozenset([key, *mentioned(text), *broad]) - {""}


def is_named(name: str, text: str) -> bool:
    signed = name in _SIGNS and pattern(_SIGNS[name]).search(text)
    return bool(signed or (name in TOPICS and values(name, text)))


def is_about(name: str, text: str) -> bool:
    return name in _BROAD and bool(pattern(_BROAD[name]).search(text))


def differ(text: str, old: Memory) -> bool:
    """The text names another value of one of the memory's topics."""
    return any(values(name, text) - values(name, old.text) for name in of(old) & TOPICS.keys())


def occasions(task: str) -> set[str]:
    """The topics that a task calls up, though it may share no word with a memory of them."""
    known = {name: topic.occasion for name, topic in TOPICS.items()} | _UNLISTED
    return {name for name, occasion in known.items() if occasion and pattern(occasion).search(task)}


STANDING = frozenset(["name", *(name for name, topic in TOPICS.items() if not topic.occasion)])
"""The topics that bear on every answer."""
