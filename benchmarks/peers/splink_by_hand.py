"""Splink, set up by hand for three data sets: `python splink_by_hand.py FOLDER OUT THRESHOLD...`.

It writes OUT/THRESHOLD.csv, of source,id,entity. The rules for historical are those of Splink's own example.
"""

import sys
from pathlib import Path

import duckdb
import splink.comparison_library as cl
from splink import DuckDBAPI, Linker, SettingsCreator, block_on


def by_frequency(column):
    return cl.ExactMatch(column).configure(term_frequency_adjustments=True)


def historical():
    area = "substr(postcode_fake,1,3)"
    return {
        "derived": ", first_name || ' ' || surname AS whole_name",
        "comparisons": [
            cl.ForenameSurnameComparison(
                "first_name", "surname", forename_surname_concat_col_name="whole_name"
            ),
            cl.DateOfBirthComparison("dob", input_is_string=True),
            cl.PostcodeComparison("postcode_fake"),
            *map(by_frequency, ("birth_place", "occupation")),
        ],
        "blocks": [
            ("substr(first_name,1,3)", "substr(surname,1,4)"),
            *((key, name) for key in ("dob", "postcode_fake", area) for name in ("first_name", "surname")),
            ("dob", "birth_place"),
            (area, "dob"),
            ("substr(first_name,1,2)", "substr(surname,1,2)", "substr(dob,1,4)"),
        ],
        "sure": [("first_name", "surname", "dob"), ("first_name", "surname", "postcode_fake")],
        "training": [("first_name", "surname"), ("dob",)],
    }


def febrl3():
    numbers = ("date_of_birth", "soc_sec_id", "postcode")
    return {
        "comparisons": [
            *map(cl.NameComparison, ("given_name", "surname")),
            *map(cl.DamerauLevenshteinAtThresholds, numbers),
            *map(cl.JaroWinklerAtThresholds, ("address_1", "suburb")),
            by_frequency("street_number"),
        ],
        "blocks": [(column,) for column in (*numbers, "given_name", "surname", "address_1")],
        "sure": [("soc_sec_id",), ("given_name", "surname", "date_of_birth")],
        "training": [("date_of_birth",), ("postcode",)],
    }


def dblp_acm():
    return {
        "derived": ", regexp_replace(lower(title), '[^a-z0-9]', '', 'g') AS plain_title"
        ", list_sort(string_split_regex(lower(authors), '[ ,.]+')) AS author_words",
        "comparisons": [
            cl.JaroWinklerAtThresholds("plain_title", [0.95, 0.88, 0.8]),
            cl.ArrayIntersectAtSizes("author_words", [4, 2, 1]),
            by_frequency("year"),
        ],
        "blocks": [("year",), ("substr(plain_title,1,10)",)],
        "sure": [("plain_title", "year")],
        "training": [("plain_title",), ("author_words",)],
    }


def main(folder, out, *thresholds):
    chosen = {"historical": historical, "febrl3": febrl3, "dblp-acm": dblp_acm}[Path(folder).name]()
    connection = duckdb.connect()
    database, tables = DuckDBAPI(connection), []
    for path in sorted(Path(folder).glob("*.csv.gz")):
        if (name := path.name.partition(".")[0]) != "truth":
            columns = f"*, '{name}' AS origin {chosen.get('derived', '')}"
            connection.execute(
                f"CREATE TABLE {name} AS SELECT {columns} FROM read_csv('{path}', all_varchar=true)"
            )
            tables.append(database.register(name, dataset_display_name=name))
    settings = SettingsCreator(
        link_type="link_only" if len(tables) > 1 else "dedupe_only",
        unique_id_column_name="id",
        comparisons=chosen["comparisons"],
        blocking_rules_to_generate_predictions=[block_on(*rule) for rule in chosen["blocks"]],
    )
    linker = Linker(tables, settings, log_level="ERROR")
    linker.training.estimate_probability_two_random_records_match(
        [block_on(*rule) for rule in chosen["sure"]], recall=0.9 if len(tables) > 1 else 0.6
    )
    linker.training.estimate_u_using_random_sampling(max_pairs=5e6)
    for rule in chosen["training"]:
        linker.training.estimate_parameters_using_expectation_maximisation(
            block_on(*rule), estimate_without_term_frequencies=True
        )
    pairs = linker.inference.predict(threshold_match_probability=0.01)
    for threshold in thresholds:
        if len(tables) > 1:
            distinct = [table.dataset_display_name for table in tables]
            clusters = linker.clustering.cluster_using_single_best_links(pairs, distinct, float(threshold))
        else:
            clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, float(threshold))
        rows = clusters.as_duckdbpyrelation().select("origin AS source, id, cluster_id AS entity")
        rows.write_csv(f"{out}/{threshold}.csv")


if __name__ == "__main__":
    main(*sys.argv[1:])
