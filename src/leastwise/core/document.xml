<?xml version="1.0" encoding="UTF-8" standalone="yes"?>
{#- The body of a Word file. Lengths are in twentieths of a point, and the sizes of letters in half points. #}
{% macro paragraph(text, style="", look='<w:sz w:val="20"/>') -%}
{% set font = '<w:rPr><w:rFonts w:ascii="Times New Roman" w:hAnsi="Times New Roman"/>' ~ look ~ '</w:rPr>' %}
<w:p>
  <w:pPr>{{ style | safe }}{{ font | safe }}</w:pPr>
  <w:r>{{ font | safe }}<w:t xml:space="preserve">{{ text }}</w:t></w:r>
</w:p>
{%- endmacro %}
{% macro cell(text, style, ruled, span=1) -%}
<w:tc>
  <w:tcPr>
    <w:gridSpan w:val="{{ span }}"/>
    {% if ruled %}<w:tcBorders><w:bottom w:val="single" w:sz="4"/></w:tcBorders>{% endif %}
  </w:tcPr>
  {{ paragraph(text, style) }}
</w:tc>
{%- endmacro %}
{% set centred = '<w:jc w:val="center"/>' %}
<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">
<w:body>
{{ paragraph(page.caption or page.title, '<w:keepNext/><w:spacing w:after="120"/>', '<w:b/><w:sz w:val="22"/>') }}
{% for block in page.blocks %}
{% if block is string %}
{{ paragraph(block, '<w:spacing w:after="40"/>', '<w:sz w:val="18"/>') }}
{% else %}
{% set columns = layout(block) %}
<w:tbl>
  <w:tblPr>
    <w:tblW w:w="{{ columns | sum(attribute='width') }}" w:type="dxa"/>
    <w:tblBorders><w:top w:val="single" w:sz="8"/><w:bottom w:val="single" w:sz="8"/></w:tblBorders>
    <w:tblLayout w:type="fixed"/>
    <w:tblCellMar><w:top w:w="20" w:type="dxa"/><w:left w:w="60" w:type="dxa"/><w:bottom w:w="20" w:type="dxa"/><w:right w:w="60" w:type="dxa"/></w:tblCellMar>
  </w:tblPr>
  <w:tblGrid>{% for column in columns %}<w:gridCol w:w="{{ column.width }}"/>{% endfor %}</w:tblGrid>
  {% if block.spans %}
  <w:tr><w:trPr><w:tblHeader/></w:trPr>{% for text, span in block.spans %}{{ cell(text, centred, text, span) }}{% endfor %}</w:tr>
  {% endif %}
  {% for section in [[block.header], block.rows, block.footer] %}{% set number = loop.index %}
  {% for row in section %}{% set ruled = loop.last %}
  <w:tr>
    {% if number == 1 %}<w:trPr><w:tblHeader/></w:trPr>{% endif %}
    {% for text in row %}
    {% if loop.index <= block.name_columns %}{{ cell(text, "", ruled) }}
    {% elif number == 2 and is_number(text) %}{{ cell(text, '<w:tabs><w:tab w:val="decimal" w:pos="%d"/></w:tabs>' % columns[loop.index0].point, ruled) }}
    {% else %}{{ cell(text, centred, ruled) }}{% endif %}
    {% endfor %}
  </w:tr>
  {% endfor %}
  {% endfor %}
</w:tbl>
<w:p><w:pPr><w:spacing w:line="120" w:lineRule="exact"/></w:pPr></w:p>
{% endif %}
{% endfor %}
<w:sectPr>
  {% if landscape %}<w:pgSz w:w="15840" w:h="12240" w:orient="landscape"/>{% else %}<w:pgSz w:w="12240" w:h="15840"/>{% endif %}
  <w:pgMar w:top="1440" w:right="1080" w:bottom="1440" w:left="1080" w:header="720" w:footer="720" w:gutter="0"/>
</w:sectPr>
</w:body>
</w:document>
