export default {
  "Filters": "筛选",
  "Filters ({n})": "筛选（{n}）",
  "From": "开始日期",
  "To": "结束日期",
  "User": "用户",
  "Clear": "清除",
  "{n} not searched yet": "{n} 个会话尚未搜索",
  "Pages": "分页",
  "First": "首页",
  "Previous": "上一页",
  "Next": "下一页",
  "Last": "末页",
  "Page {page} of {pages}": "第 {page} 页，共 {pages} 页"
};
