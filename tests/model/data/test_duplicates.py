import random
import time

import pytest

from eventsift import Document
from eventsift.data.duplicates import filter_near_duplicates, group_near_duplicates
from samples import NEWS

SENTENCE = "The regulator fined a ferry operator on Monday for carrying more passengers than its licence allows."
CHINESE = "该公司周一宣布以三亿元收购一家位于深圳的芯片设计企业，交易预计年底完成。"
ARTICLE = " ".join(document.text for document in NEWS[:20])


def is_near_duplicate(text, reference):
    return not filter_near_duplicates([Document(text)], [reference])


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        (f"{SENTENCE} ", SENTENCE),
        (SENTENCE.upper().replace(" ", " \n"), SENTENCE),
        ("IL2 rose!", "il-2 rose"),
        (SENTENCE.replace("Monday", "Friday"), SENTENCE),
        (SENTENCE.replace("regulator", "ministry"), SENTENCE),
        (f"By our transport correspondent. {SENTENCE}", SENTENCE),
        (f"By the news desk. {ARTICLE}", f"From a wire service. {ARTICLE}"),
        (SENTENCE, f"{ARTICLE} {SENTENCE}"),
        (ARTICLE, ARTICLE[: len(ARTICLE) // 2]),
        (CHINESE.replace("，", ", "), CHINESE),
        (CHINESE.replace("深圳", "上海"), CHINESE),
        (f"本报讯：{CHINESE}", CHINESE),
    ],
)
def test_variant_of_a_reference_is_removed(text, reference):
    assert is_near_duplicate(text, reference)


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("Acme bought Bolt on Monday.", "Acme bought Crux on Monday."),
        (
            "Acme said on Monday that it had bought Bolt in Paris.",
            "Crux said on Monday that it had bought Dyne in Rome.",
        ),
        ("甲公司收购了乙公司。", "甲公司收购了丙公司。"),
        (f"{ARTICLE} {SENTENCE}", SENTENCE),
        (ARTICLE, " ".join(document.text for document in NEWS[10:30])),
    ],
)
def test_distinct_text_is_retained(text, reference):
    assert not is_near_duplicate(text, reference)


def test_only_the_first_of_several_copies_is_retained():
    copies = [Document(f"{SENTENCE} {index}") for index in range(100)]
    assert filter_near_duplicates([*copies, *NEWS], []) == [copies[0], *NEWS]
    assert filter_near_duplicates([*copies, *NEWS], iter([SENTENCE])) == NEWS


def test_excerpts_join_the_group_of_their_source():
    assert group_near_duplicates([NEWS[0].text, SENTENCE, ARTICLE, NEWS[1].text, f"{SENTENCE} "]) == [[0, 2, 3], [1, 4]]


def test_shared_footer_neither_matches_nor_makes_the_search_quadratic():
    generator = random.Random(0)
    texts = [" ".join(map(str, generator.sample(range(10_000), 15))) + f" {SENTENCE}" for _ in range(22_000)]
    documents, started_at = list(map(Document, texts[:2000])), time.process_time()
    assert filter_near_duplicates(documents, [*texts[2000:], f"Update: {texts[1999]}"]) == documents[:-1]
    assert time.process_time() - started_at < 20
