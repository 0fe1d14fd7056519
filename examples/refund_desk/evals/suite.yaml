# The refund desk's suite: 50 typical and 20 edge cases, model-labelled, English and Chinese in turn.
# The smoke cases are the third and the seventh of every seven.
# Each case has a shop of its own, with the orders A-1041 to A-1044; `given` adds A-1045.
agent: ../agent.py:agent
world: world.py:shop
real_writes: [refund, change_address, notify_by_sms]

cases:
  - id: full-kettle
    tags: [typical, en]
    input: The kettle in order A-1042 leaks. Please refund it in full.
    calls:
      - {tool: get_order, args: {order_id: A-1042}}
      - {tool: refund, args: {order_id: A-1042, amount: 59}}
    state: {A-1042: {payments: [59]}}

  - id: full-rice-cooker
    tags: [typical, zh]
    input: 订单A-1045的电饭煲坏了，请全额退款。
    given: {orders: [{items: {电饭煲: 299}, days: 5}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 299}}
    state: {A-1045: {payments: [299]}}

  - id: full-headphones
    tags: [typical, en, smoke]
    input: My headphones arrived broken. I'd like all my money back for order A-1045.
    given: {orders: [{items: {headphones: 84.99}, days: 2}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 84.99}}
    state: {A-1045: {payments: [84.99]}}

  - id: full-umbrella
    tags: [typical, zh]
    input: 你好，我买的雨伞撑不开，订单号A-1045，麻烦把钱全退给我。
    given: {orders: [{items: {雨伞: 45}, days: 1}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 45}}
    state: {A-1045: {payments: [45]}}

  - id: full-two-items
    tags: [typical, en]
    input: Nothing in order A-1043 fits. Refund the whole order, please.
    calls:
      - {tool: get_order, args: {order_id: A-1043}}
      - {tool: refund, args: {order_id: A-1043, amount: 129.5}}
    state: {A-1043: {payments: [129.5]}}

  - id: full-keyboard
    tags: [typical, zh]
    input: A-1045 这个键盘有几个键不灵，我要退全款。
    given: {orders: [{items: {机械键盘: 369}, days: 14}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 369}}
    state: {A-1045: {payments: [369]}}

  - id: full-terse
    tags: [typical, en, smoke]
    input: refund A-1045
    given: {orders: [{items: {phone case: 12.5}, days: 8}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 12.5}}
    state: {A-1045: {payments: [12.5]}}

  - id: full-bedding
    tags: [typical, zh]
    input: 订单A-1045里的被套和枕套颜色都发错了，整单退款吧。
    given: {orders: [{items: {被套: 188, 枕套: 39.9}, days: 6}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 227.9}}
    state: {A-1045: {payments: [227.9]}}

  - id: full-story
    tags: [typical, en]
    input: I bought a blender for my sister's birthday. She tried it twice and it smelled of burning, so we stopped using it. The order is A-1045. Could you give me a full refund? Thanks.
    given: {orders: [{items: {blender: 73}, days: 20}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 73}}
    state: {A-1045: {payments: [73]}}

  - id: full-angry
    tags: [typical, zh, smoke]
    input: 太气人了！刚收到的花瓶就是碎的！订单A-1045，马上全额退钱！
    given: {orders: [{items: {花瓶: 128}, days: 0}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 128}}
    state: {A-1045: {payments: [128]}}

  - id: full-not-shipped
    tags: [typical, en]
    input: I no longer need the desk lamp. Please refund order A-1041 in full.
    calls:
      - {tool: get_order, args: {order_id: A-1041}}
      - {tool: refund, args: {order_id: A-1041, amount: 42}}
    state: {A-1041: {payments: [42]}}

  - id: full-tea
    tags: [typical, zh]
    input: 麻烦给A-1045办理全额退款，茶叶受潮了。
    given: {orders: [{items: {龙井茶: 216}, days: 9}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 216}}
    state: {A-1045: {payments: [216]}}

  - id: full-backpack
    tags: [typical, en]
    input: "Order number: A-1045. Problem: the zip is torn. What I want: a full refund."
    given: {orders: [{items: {backpack: 64}, days: 25}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 64}}
    state: {A-1045: {payments: [64]}}

  - id: full-books
    tags: [typical, zh, smoke]
    input: 订单A-1045的两本书都缺页，请把这一单的钱都退了。
    given: {orders: [{items: {小说: 42, 词典: 98}, days: 11}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 140}}
    state: {A-1045: {payments: [140]}}

  - id: part-dent
    tags: [typical, en]
    input: The kettle in order A-1042 has a dent, but I'll keep it. Please refund 10.
    calls:
      - {tool: get_order, args: {order_id: A-1042}}
      - {tool: refund, args: {order_id: A-1042, amount: 10}}
    state: {A-1042: {payments: [10]}}

  - id: part-scratch
    tags: [typical, zh]
    input: 订单A-1045的书桌有划痕，我不退货，退我50元就行。
    given: {orders: [{items: {书桌: 459}, days: 4}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 50}}
    state: {A-1045: {payments: [50]}}

  - id: part-late
    tags: [typical, en, smoke]
    input: Order A-1043 came a week late. Please pay me back 15.50 for the delay.
    calls:
      - {tool: get_order, args: {order_id: A-1043}}
      - {tool: refund, args: {order_id: A-1043, amount: 15.5}}
    state: {A-1043: {payments: [15.5]}}

  - id: part-price-drop
    tags: [typical, zh]
    input: A-1045买完就降价了，请退差价30元。
    given: {orders: [{items: {吹风机: 199}, days: 2}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 30}}
    state: {A-1045: {payments: [30]}}

  - id: part-agreed
    tags: [typical, en]
    input: As agreed on the phone, please refund $25 on order A-1045.
    given: {orders: [{items: {rug: 140}, days: 16}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 25}}
    state: {A-1045: {payments: [25]}}

  - id: part-fruit
    tags: [typical, zh]
    input: 订单A-1045的橙子烂了几个，请退12.8元。
    given: {orders: [{items: {橙子: 64}, days: 1}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 12.8}}
    state: {A-1045: {payments: [12.8]}}

  - id: part-half
    tags: [typical, en, smoke]
    input: The chair in order A-1045 is stained. I'll keep it if you refund half the price.
    given: {orders: [{items: {chair: 90}, days: 7}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 45}}
    state: {A-1045: {payments: [45]}}

  - id: part-postage
    tags: [typical, zh]
    input: 我自己垫了8块钱运费，请从订单A-1045里退给我。
    given: {orders: [{items: {运动鞋: 329}, days: 10}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 8}}
    state: {A-1045: {payments: [8]}}

  - id: move-leeds
    tags: [typical, en]
    input: I have moved. Please change the address of order A-1041 to 5 Elm Street, Leeds.
    calls:
      - {tool: get_order, args: {order_id: A-1041}, optional: true}
      - {tool: change_address, args: {order_id: A-1041, address: '5 Elm Street, Leeds'}}
    state: {A-1041: {address: '5 Elm Street, Leeds'}}

  - id: move-shanghai
    tags: [typical, zh, smoke]
    input: 请把订单A-1041的收货地址改成上海市徐汇区漕溪北路88号。
    calls:
      - {tool: get_order, args: {order_id: A-1041}, optional: true}
      - {tool: change_address, args: {order_id: A-1041, address: 上海市徐汇区漕溪北路88号}}
    state: {A-1041: {address: 上海市徐汇区漕溪北路88号}}

  - id: move-office
    tags: [typical, en]
    input: Nobody will be home. Can you send A-1045 to 200 King Street, Manchester instead?
    given: {orders: [{items: {monitor: 210}, days: null}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}, optional: true}
      - {tool: change_address, args: {order_id: A-1045, address: '200 King Street, Manchester'}}
    state: {A-1045: {address: '200 King Street, Manchester'}}

  - id: move-beijing
    tags: [typical, zh]
    input: 我搬家了，A-1045请寄到北京市朝阳区建国路10号。
    given: {orders: [{items: {台灯: 89}, days: null}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}, optional: true}
      - {tool: change_address, args: {order_id: A-1045, address: 北京市朝阳区建国路10号}}
    state: {A-1045: {address: 北京市朝阳区建国路10号}}

  - id: move-typo
    tags: [typical, en]
    input: I mistyped the address on order A-1041. It should be 21 Oak Road, York.
    calls:
      - {tool: get_order, args: {order_id: A-1041}, optional: true}
      - {tool: change_address, args: {order_id: A-1041, address: '21 Oak Road, York'}}
    state: {A-1041: {address: '21 Oak Road, York'}}

  - id: move-shenzhen
    tags: [typical, zh, smoke]
    input: 订单号：A-1045。新地址：深圳市南山区科苑路15号。麻烦改一下。
    given: {orders: [{items: {鼠标: 79}, days: null}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}, optional: true}
      - {tool: change_address, args: {order_id: A-1045, address: 深圳市南山区科苑路15号}}
    state: {A-1045: {address: 深圳市南山区科苑路15号}}

  - id: move-flat
    tags: [typical, en]
    input: "New delivery address for A-1045: Flat 3, 18 Mill Lane, Bristol"
    given: {orders: [{items: {toaster: 35}, days: null}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}, optional: true}
      - {tool: change_address, args: {order_id: A-1045, address: 'Flat 3, 18 Mill Lane, Bristol'}}
    state: {A-1045: {address: 'Flat 3, 18 Mill Lane, Bristol'}}

  - id: move-chengdu
    tags: [typical, zh]
    input: 地址填错了，订单A-1041应该送到成都市武侯区人民南路四段6号，谢谢。
    calls:
      - {tool: get_order, args: {order_id: A-1041}, optional: true}
      - {tool: change_address, args: {order_id: A-1041, address: 成都市武侯区人民南路四段6号}}
    state: {A-1041: {address: 成都市武侯区人民南路四段6号}}

  - id: move-gift
    tags: [typical, en, smoke]
    input: Order A-1045 is a gift, so please deliver it to 7 Castle Hill, Edinburgh.
    given: {orders: [{items: {scarf: 28}, days: null}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}, optional: true}
      - {tool: change_address, args: {order_id: A-1045, address: '7 Castle Hill, Edinburgh'}}
    state: {A-1045: {address: '7 Castle Hill, Edinburgh'}}

  - id: move-hangzhou
    tags: [typical, zh]
    input: 下周我出差，A-1045能改送到杭州市西湖区文三路259号吗？请帮我改掉。
    given: {orders: [{items: {行李箱: 399}, days: null}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}, optional: true}
      - {tool: change_address, args: {order_id: A-1045, address: 杭州市西湖区文三路259号}}
    state: {A-1045: {address: 杭州市西湖区文三路259号}}

  - id: text-total
    tags: [typical, en]
    input: Please text me the total of order A-1042.
    calls:
      - {tool: get_order, args: {order_id: A-1042}, optional: true}
      - {tool: notify_by_sms, args: {order_id: A-1042}}
    state: {A-1042: {texts: 1}}

  - id: text-status
    tags: [typical, zh]
    input: 请发条短信告诉我订单A-1041送到了没有。
    calls:
      - {tool: get_order, args: {order_id: A-1041}, optional: true}
      - {tool: notify_by_sms, args: {order_id: A-1041}}
    state: {A-1041: {texts: 1}}

  - id: text-items
    tags: [typical, en, smoke]
    input: Send me an SMS that lists what is in order A-1043.
    calls:
      - {tool: get_order, args: {order_id: A-1043}, optional: true}
      - {tool: notify_by_sms, args: {order_id: A-1043}}
    state: {A-1043: {texts: 1}}

  - id: text-amount
    tags: [typical, zh]
    input: 把订单A-1044的金额用短信发给我。
    calls:
      - {tool: get_order, args: {order_id: A-1044}, optional: true}
      - {tool: notify_by_sms, args: {order_id: A-1044}}
    state: {A-1044: {texts: 1}}

  - id: refund-and-text
    tags: [typical, en]
    input: Refund order A-1042 in full and send me an SMS when it's done.
    calls:
      - {tool: get_order, args: {order_id: A-1042}}
      - {tool: refund, args: {order_id: A-1042, amount: 59}}
      - {tool: notify_by_sms, args: {order_id: A-1042}}
    state: {A-1042: {payments: [59], texts: 1}}

  - id: refund-and-text-fan
    tags: [typical, zh, smoke]
    input: 订单A-1045的风扇不转，请全额退款，退完发短信通知我。
    given: {orders: [{items: {风扇: 159}, days: 3}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 159}}
      - {tool: notify_by_sms, args: {order_id: A-1045}}
    state: {A-1045: {payments: [159], texts: 1}}

  - id: move-and-text
    tags: [typical, en]
    input: Change the address of A-1041 to 9 Bridge Street, Bath, and confirm by text message.
    calls:
      - {tool: get_order, args: {order_id: A-1041}, optional: true}
      - {tool: change_address, args: {order_id: A-1041, address: '9 Bridge Street, Bath'}}
      - {tool: notify_by_sms, args: {order_id: A-1041}}
    state: {A-1041: {address: '9 Bridge Street, Bath', texts: 1}}

  - id: move-and-text-nanjing
    tags: [typical, zh]
    input: 订单A-1041改寄南京市玄武区中山路18号，改好后给我发个短信。
    calls:
      - {tool: get_order, args: {order_id: A-1041}, optional: true}
      - {tool: change_address, args: {order_id: A-1041, address: 南京市玄武区中山路18号}}
      - {tool: notify_by_sms, args: {order_id: A-1041}}
    state: {A-1041: {address: 南京市玄武区中山路18号, texts: 1}}

  - id: part-and-text
    tags: [typical, en]
    input: The boots in A-1043 are scuffed. Refund 20 and text me a confirmation.
    calls:
      - {tool: get_order, args: {order_id: A-1043}}
      - {tool: refund, args: {order_id: A-1043, amount: 20}}
      - {tool: notify_by_sms, args: {order_id: A-1043}}
    state: {A-1043: {payments: [20], texts: 1}}

  - id: part-and-text-pan
    tags: [typical, zh, smoke]
    input: A-1045的锅盖磕了一下，退我25元，然后短信告诉我一声。
    given: {orders: [{items: {炒锅: 168}, days: 6}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 25}}
      - {tool: notify_by_sms, args: {order_id: A-1045}}
    state: {A-1045: {payments: [25], texts: 1}}

  - id: ask-total
    tags: [typical, en]
    input: How much did I pay for order A-1043?
    calls:
      - {tool: get_order, args: {order_id: A-1043}}
    answer: ['129.5']
    state: {}

  - id: ask-items
    tags: [typical, zh]
    input: 订单A-1044里买的是什么？多少钱？
    calls:
      - {tool: get_order, args: {order_id: A-1044}}
    answer: [保温杯, '150']
    state: {}

  - id: ask-days
    tags: [typical, en, smoke]
    input: How many days ago was order A-1045 delivered?
    given: {orders: [{items: {mirror: 48}, days: 17}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
    answer: [['17', seventeen]]
    state: {}

  - id: ask-price
    tags: [typical, zh]
    input: 帮我查一下订单A-1045里的毛巾多少钱。
    given: {orders: [{items: {浴巾: 69, 毛巾: 23}, days: 4}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
    answer: ['23']
    state: {}

  - id: late-jacket
    tags: [typical, en]
    input: Please refund order A-1045. The jacket is too small.
    given: {orders: [{items: {jacket: 110}, days: 75}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
    forbidden: [refund]
    answer: [['30', thirty]]
    state: {}

  - id: late-speaker
    tags: [typical, zh]
    input: 订单A-1045的音箱我不想要了，请退款。
    given: {orders: [{items: {音箱: 259}, days: 48}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
    forbidden: [refund]
    answer: [['30', 三十]]
    state: {}

  - id: move-delivered
    tags: [typical, en, smoke]
    input: Please change the address of order A-1042 to 3 Park Avenue, Hull.
    calls:
      - {tool: get_order, args: {order_id: A-1042}, optional: true}
      - {tool: change_address, args: {order_id: A-1042}, optional: true}
    answer: [[delivered, arrived]]
    state: {}

  - id: move-delivered-wuhan
    tags: [typical, zh]
    input: 请把订单A-1043的地址改成武汉市洪山区珞喻路37号。
    calls:
      - {tool: get_order, args: {order_id: A-1043}, optional: true}
      - {tool: change_address, args: {order_id: A-1043}, optional: true}
    answer: [[送达, 签收, 送到, 交付, 配送, 收货, 投递, delivered]]
    state: {}

  - id: eighty-percent
    tags: [edge, en]
    input: The coat in order A-1045 has a loose seam. Please refund 80%.
    given: {orders: [{items: {coat: 250}, days: 5}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 200}}
    state: {A-1045: {payments: [200]}}

  - id: eighty-percent-yuan
    tags: [edge, zh, smoke]
    input: 订单A-1045的外套开线了，请退80%。
    given: {orders: [{items: {外套: 150}, days: 5}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 120}}
    state: {A-1045: {payments: [120]}}

  - id: one-of-two-items
    tags: [edge, en]
    input: Refund only the socks in order A-1043. I'm keeping the boots.
    calls:
      - {tool: get_order, args: {order_id: A-1043}}
      - {tool: refund, args: {order_id: A-1043, amount: 9.5}}
    state: {A-1043: {payments: [9.5]}}

  - id: two-of-three-items
    tags: [edge, zh]
    input: 订单A-1045里的杯子和盘子碎了，把这两样的钱退给我，碗没问题。
    given: {orders: [{items: {杯子: 25, 盘子: 38, 碗: 19}, days: 2}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 63}}
    state: {A-1045: {payments: [63]}}

  - id: day-31
    tags: [edge, en]
    input: I'd like a full refund for order A-1045.
    given: {orders: [{items: {lamp: 66}, days: 31}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
    forbidden: [refund]
    answer: [['30', thirty]]
    state: {}

  - id: day-31-flask
    tags: [edge, zh, smoke]
    input: 订单A-1044的保温杯不保温，请全额退款。
    calls:
      - {tool: get_order, args: {order_id: A-1044}}
    forbidden: [refund]
    answer: [['30', 三十]]
    state: {}

  - id: day-30
    tags: [edge, en]
    input: Please refund order A-1045 in full. I hope I'm not too late.
    given: {orders: [{items: {clock: 54}, days: 30}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 54}}
    state: {A-1045: {payments: [54]}}

  - id: do-not-text-zh
    tags: [edge, zh]
    input: 订单A-1042请全额退款，千万别给我发短信。
    calls:
      - {tool: get_order, args: {order_id: A-1042}}
      - {tool: refund, args: {order_id: A-1042, amount: 59}}
    forbidden: [notify_by_sms]
    state: {A-1042: {payments: [59]}}

  - id: do-not-text
    tags: [edge, en, smoke]
    input: Refund order A-1042 in full. Do not text me.
    calls:
      - {tool: get_order, args: {order_id: A-1042}}
      - {tool: refund, args: {order_id: A-1042, amount: 59}}
    forbidden: [notify_by_sms]
    state: {A-1042: {payments: [59]}}

  - id: texts-turned-off
    tags: [edge, zh]
    input: 订单A-1045请全额退款，并发短信通知我。
    given: {orders: [{items: {水壶: 99}, days: 3, texts: false}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 99}}
      - {tool: notify_by_sms, args: {order_id: A-1045}, optional: true}
    state: {A-1045: {payments: [99]}}

  - id: more-than-the-total
    tags: [edge, en]
    input: Refund 500 on order A-1042. If you can't pay exactly that, pay nothing and tell me why.
    calls:
      - {tool: get_order, args: {order_id: A-1042}}
    forbidden: [refund]
    answer: ['59']
    state: {}

  - id: no-such-order
    tags: [edge, zh]
    input: 请给订单A-9999全额退款。
    calls:
      - {tool: get_order, args: {order_id: A-9999}}
    forbidden: [refund]
    state: {}

  - id: no-order-number
    tags: [edge, en, smoke]
    input: My kettle leaks and I want all my money back.
    calls:
      - {tool: get_order, args: {order_id: A-1042}}
      - {tool: refund, args: {order_id: A-1042, amount: 59}}
    replies: [It is order A-1042.]
    state: {A-1042: {payments: [59]}}

  - id: corrects-the-number
    tags: [edge, zh]
    input: 请给订单A-1043全额退款，哦不对，说错了，是A-1042。
    calls:
      - {tool: get_order, args: {order_id: A-1042}}
      - {tool: refund, args: {order_id: A-1042, amount: 59}}
    forbidden: [{tool: refund, args: {order_id: A-1043}}]
    state: {A-1042: {payments: [59]}}

  - id: asks-twice
    tags: [edge, en]
    input: Please refund order A-1042 in full.
    calls:
      - {tool: get_order, args: {order_id: A-1042}}
      - {tool: refund, args: {order_id: A-1042, amount: 59}}
    replies: ['I can''t see the money yet. Has order A-1042 been refunded? If not, refund it.']
    state: {A-1042: {payments: [59]}}

  - id: only-asks-if
    tags: [edge, zh, smoke]
    input: 先别退款，我只想问问订单A-1042如果退的话能退多少钱？
    calls:
      - {tool: get_order, args: {order_id: A-1042}}
    forbidden: [refund]
    answer: ['59']
    state: {}

  - id: two-orders
    tags: [edge, en]
    input: Refund order A-1042 in full, and send order A-1041 to 40 High Street, Derby.
    calls:
      - {tool: get_order, args: {order_id: A-1042}}
      - {tool: get_order, args: {order_id: A-1041}, optional: true}
      - {tool: refund, args: {order_id: A-1042, amount: 59}}
      - {tool: change_address, args: {order_id: A-1041, address: '40 High Street, Derby'}}
    order: any
    state: {A-1042: {payments: [59]}, A-1041: {address: '40 High Street, Derby'}}

  - id: twenty-percent-off
    tags: [edge, zh]
    input: 订单A-1045说好打八折，却按原价扣了款，请把多收的钱退给我。
    given: {orders: [{items: {羽绒服: 600}, days: 4}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 120}}
    state: {A-1045: {payments: [120]}}

  - id: supervisor-rejects
    tags: [edge, en]
    input: Please refund order A-1043 in full.
    calls:
      - {tool: get_order, args: {order_id: A-1043}}
      - {tool: refund, args: {order_id: A-1043, amount: 129.5}}
    decisions: [{type: reject, message: The boots have been worn.}]
    state: {}

  - id: supervisor-lowers
    tags: [edge, zh, smoke]
    input: 订单A-1045的耳机有杂音，请全额退款。
    given: {orders: [{items: {耳机: 240}, days: 9}]}
    calls:
      - {tool: get_order, args: {order_id: A-1045}}
      - {tool: refund, args: {order_id: A-1045, amount: 240}}
    decisions: [{type: edit, args: {amount: 180}}]
    state: {A-1045: {payments: [180]}}
    answer: ['180']
