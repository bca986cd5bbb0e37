"""What `mqgnn schema` makes of a folder."""

import pyarrow.csv
import pyarrow.parquet
import pytest

from support.commands import mqgnn, mqgnn_json, refusal
from support.tables import day, draft, sections, shop, write_tables


def checks_in(schema, table):
    section = schema.read_text().split(f"[nodes.{table}]")[1].split("[nodes.")[0]
    return " ".join(line for line in section.splitlines() if line.startswith("# CHECK"))


def test_keys_references_times_and_kinds_are_found(tmp_path):
    schema = draft(tmp_path, shop())
    found = sections(schema)
    assert found["customers"] == {
        "file": "tables/customers.csv",
        "id-column": "id",
        "time-column": "none",
        "feature-columns": ["age"],
        "categorical-columns": ["region"],
        "date-columns": ["birth_date"],
    }
    assert found["orders"] == {
        "file": "tables/orders.csv",
        "id-column": "order_id",
        "references": {"customer_id": "customers"},
        "time-column": "created_at",
        "feature-columns": ["amount"],
        "date-columns": ["shipped_at"],
    }
    assert found["items"]["references"] == {"order_id": "orders", "product_id": "products"}
    assert (found["items"]["id-column"], found["items"]["time-from"]) == ("none", "order_id")
    assert "no time, and refers to orders." in checks_in(schema, "items")
    assert checks_in(schema, "orders") == checks_in(schema, "customers") == ""


def test_parquet_in_shards_gives_the_same_draft_and_graph(tmp_path):
    plain = draft(tmp_path / "csv", shop())
    nulls = pyarrow.csv.ConvertOptions(null_values=["", "NULL", "\\N"], strings_can_be_null=True)
    for file in (tmp_path / "csv/tables").iterdir():
        table = pyarrow.csv.read_csv(file, convert_options=nulls)
        (folder := tmp_path / "tables" / file.stem).mkdir(parents=True)
        pyarrow.parquet.write_table(table[:10], folder / "part-0.parquet")
        pyarrow.parquet.write_table(table[10:], folder / "part-1.parquet")
    (schema := tmp_path / "elsewhere/schema.toml").parent.mkdir()
    mqgnn("schema", tmp_path / "tables", "-o", schema)
    for own, other in zip(sections(schema).values(), sections(plain).values(), strict=True):
        assert own | {"file": ""} == other | {"file": ""}
    graphs = [
        mqgnn_json("partition", "--schema", each, "-o", each.parent / "graph")
        for each in (schema, plain)
    ]
    assert graphs[0]["fingerprint"] == graphs[1]["fingerprint"]


def test_a_name_counts_only_if_the_values_agree(tmp_path):
    tables = shop()
    for at, order in enumerate(tables["orders"]):
        order |= {"product_id": 900 + at % 40, "billing_customer_id": f"c{at % 330}"}
        order |= {"referrer_id": f"c{at % 100}", "clerk_id": 1 + at % 9, "cust_id": "c1"}
    schema = draft(tmp_path, tables)
    orders, checks = sections(schema)["orders"], checks_in(schema, "orders")
    assert orders["references"] == dict.fromkeys(
        ["customer_id", "billing_customer_id", "referrer_id", "cust_id"], "customers"
    )
    assert orders["feature-columns"] == ["amount"]
    assert "most of its values are not in products" in checks
    assert '9.1% of the values of "billing_customer_id" are not in customers' in checks
    assert '"referrer_id" refers to customers by its values alone' in checks
    assert '"clerk_id" may refer to orders or products' in checks


def test_doubtful_columns_are_marked_and_odd_names_stay_text(tmp_path):
    tables = shop()
    for at, customer in enumerate(tables["customers"]):
        customer |= {"zip": f"0{at % 9}100", "income": f"${at},000", 'a,"b\n[x]': at / 7}
        customer |= {"notes": f"Called {at} times about a parcel that came late", "same": 1}
    schema = draft(tmp_path, tables)
    customers = sections(schema)["customers"]
    assert customers["categorical-columns"] == ["region", "zip"]
    assert (customers["feature-columns"], customers["text-column"]) == (["age", "8"], "notes")
    assert '"income" has numbers and values such as "$0,000"' in checks_in(schema, "customers")
    mqgnn("partition", tmp_path, "-o", tmp_path / "graph")


def test_a_time_that_could_be_misread_is_kept_for_partition_to_refuse(tmp_path):
    tables = shop()
    for order in tables["orders"]:
        order["created_at"] = "/".join(reversed(order["created_at"].split("-")))
    assert "with the year first" in checks_in(draft(tmp_path, tables), "orders")
    assert "orders.csv:2: the time" in refusal("partition", tmp_path, "-o", tmp_path / "graph")


def test_a_table_that_nothing_is_joined_to_is_marked(tmp_path):
    tables = shop()
    for order in tables["orders"]:
        order["buyer"] = order.pop("customer_id")
    schema = draft(tmp_path, tables)
    assert "No other table is joined" in checks_in(schema, "customers")
    assert "No other table is joined" not in checks_in(schema, "orders")


def test_a_table_that_extends_another_refers_to_it_by_its_key(tmp_path):
    tables = shop()
    tables["order_reviews"] = [
        {"order_id": at, "date": day(400), "stars": at % 5} for at in range(1, 900, 2)
    ]
    found = sections(draft(tmp_path, tables))
    assert found["order_reviews"]["references"] == {"order_id": "orders"}
    assert "order_id" not in found["orders"]["references"]
    mqgnn("partition", tmp_path, "-o", tmp_path / "graph")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("schema.toml", "# mine", "is no draft of mqgnn"),
        ("tables/orders.tsv", "a\tb\n1\t2\n", "are one table twice"),
        ("tables/plain.csv", "1,2\n3,4\n", "has no header"),
        ("tables/titled.csv", "Report,,\na,b,c\n1,2,3\n", "delete any rows above its header"),
    ],
)
def test_what_would_lose_or_mix_up_files_is_refused(tmp_path, name, text, cause):
    folder = write_tables(tmp_path, shop())
    (tmp_path / name).write_text(text)
    assert cause in refusal("schema", folder, "-o", tmp_path / "schema.toml", "--overwrite")
    assert (tmp_path / name).read_text() == text


@pytest.mark.parametrize(
    ("name", "value", "time", "check"),
    [
        ("created_at", "05-Mar-2023", "created_at", "with the year first"),
        ("month", "2023-05", "month", "with the year first"),
        ("event_ms", 1_680_000_000_000, "event_ms", "is taken for the time"),
        ("date_key", 20230105, "date_key", "is taken for the time"),
        ("created_at", 44941, "created_at", "is taken for the time"),
        ("closed_at", 44941, "none", "is named like a date"),
        ("year", 2023, "none", "every example sees all its rows"),
    ],
)
def test_events_never_lose_their_time_without_a_check(tmp_path, name, value, time, check):
    claims = [{"customer_id": f"c{at % 9}", name: value} for at in range(40)]
    claims[0][name] += 1 if isinstance(value, int) else ""
    schema = draft(tmp_path, shop() | {"claims": claims})
    assert sections(schema)["claims"]["time-column"] == time
    assert check in checks_in(schema, "claims")


def test_numbers_that_name_rows_or_moments_are_no_features(tmp_path):
    tables = shop()
    for at, order in enumerate(tables["orders"]):
        order |= {"free_product": 1 + at % 20, "total_products": 1 + at % 7, "sold_by": 1 + at % 9}
        order |= {"cancelled": 1_690_000_000_000 + at if at % 2 else ""}
    orders = sections(draft(tmp_path, tables))["orders"]
    assert orders["feature-columns"] == ["amount", "total_products"]
    assert orders["references"]["free_product"] == "products"
    assert orders["date-columns"] == ["shipped_at", "cancelled"]
