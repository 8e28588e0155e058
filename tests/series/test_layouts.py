"""Tables as researchers and spreadsheets write them, each with its right values or its refusal."""

import io
import shlex
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import gemdb
from gemdb.series.files import read_recordings, read_series

MONTHS = "jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec"
YEAR = [5, 3, 8, 1, 9, 2, 7, 4, 6, 0, 5, 2]
TWO = [[1.5, 1.7, 1.6], [2.5, 2.1, 2.9]]


def lines(text):
    return text.replace(" / ", "\n")


def cells(values):
    return ",".join(map(str, values))


def found(text, read=read_series, **options):
    result = read(lines(text), **options)
    return [row.tolist() for row in result.rows], result.metadata


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('v1,v2,v3 / 950,"1,050","1,200" / 990,870,"2,500"', [[950, 1050, 1200], [990, 870, 2500]]),
        ('v1,v2 / "1,050.5",2 / "1,234,567",3', [[1050.5, 2], [1234567, 3]]),
        ("v1;v2 / 1.537,72;1.460,37 / 1.891,20;8", [[1537.72, 1460.37], [1891.2, 8]]),
        ("v1;v2 / 1.537;0,5 / 1\xa0891,2;1 000", [[1537, 0.5], [1891.2, 1000]]),
        ("v1;v2 / 1'537.5;2 / 3;4", [[1537.5, 2], [3, 4]]),
        ('v1,v2 / "1,00,000.5",2 / 3,4', [[100000.5, 2], [3, 4]]),
        ("1,5\t2,5\t−3,5 / 4,5\t5,5\t6,5E-1", [[1.5, 2.5, -3.5], [4.5, 5.5, 0.65]]),
        ("1.234,2.345,3.456", [[1.234, 2.345, 3.456]]),
        ("100 200 300 / 400 500 600", [[100, 200, 300], [400, 500, 600]]),
        ("1,2,3,4 / 4,3,2,1", [[1, 2, 3, 4], [4, 3, 2, 1]]),
        ("1,050.5 / 2,100.25", [[1050.5, 2100.25]]),
        ("Volts / 60,5 / 61,5", [[60.5, 61.5]]),
        ("[1, 2.5, 3]", [[1, 2.5, 3]]),
        ("[[1.  2.5 /  3. ] /  [4.5 5. 6.]]", [[1, 2.5, 3], [4.5, 5, 6]]),
        ("array([1. , 2.5], dtype=float32)", [[1, 2.5]]),
        ('v1,v2 / $5.50,"-$1,200.00" / $3.00,$4.00', [[5.5, -1200], [3, 4]]),
        ("v1;v2 / 5,50 €;1.200,00 € / 3,00 €;4,00 €", [[5.5, 1200], [3, 4]]),
        ("v1,v2,v3 / 1,2,.. / 4,7,:", [[1, 2], [4, 7]]),
        ('"V1" "V2" / "1" 5.5 6.5 / "2" 1.5 2.5', [[5.5, 6.5], [1.5, 2.5]]),
        ("100000000.25 / 100000001.5", [[100000000.25, 100000001.5]]),
    ],
)
def test_numbers_are_exact(text, rows):
    assert found(text) == (rows, {})


@pytest.mark.parametrize(
    ("header", "first", "second", "metadata"),
    [
        ("country,2001,2002,2003", "Chad", "Mali", {"country": ["Chad", "Mali"]}),
        ("where,2001,2002,2003", "Chad", "Mali", {"where": ["Chad", "Mali"]}),
        (",2001,2002,2003", "Chad", "Mali", {"label": ["Chad", "Mali"]}),
        ("name,400,402,404", "a", "b", {"name": ["a", "b"]}),
        ("label,0,1,2", "1", "2", {"label": [1, 2]}),
        ("sku,2024-01,2024-02,2024-03", "7", "8", {"sku": [7, 8]}),
        ("PatientID,Nov,Dec,Jan", "17", "4", {"patientid": [17, 4]}),
        ("store,Mon,Tues,Wednesday", "17", "4", {"store": [17, 4]}),
        ("year,jan,feb,mar", "2001", "2002", {"year": [2001, 2002]}),
        ("date,h0,h1,h2", "2024-01-01", "2024-01-02", {"date": ["2024-01-01", "2024-01-02"]}),
        ("id,v1,v2,v3", "9007199254740993", "1", {"id": [9007199254740993, 1]}),
        ("id,v1,v2,v3", "9007199254740993", "007", {"id": ["9007199254740993", "007"]}),
        ("id,v1,v2,v3", "1" * 25, "12E3", {"id": ["1" * 25, "12E3"]}),
        ("zone,v1,v2,v3", "007", "12", {"zone": ["007", "12"]}),
        ("code,v1,v2,v3", "NA", "1.10", {"code": ["NA", "1.10"]}),
        ("id,v1,v2,v3 / ,kg,kg,kg", "#1", "#2", {"id": ["#1", "#2"]}),
        ("Beats,,, / ,,, / Who,Values,, / id,v1,v2,v3", "a", "b", {"id": ["a", "b"]}),
        ("", "007", "012", {"label": ["007", "012"]}),
        ("", "2024-01-01", "2024-01-02", {"label": ["2024-01-01", "2024-01-02"]}),
    ],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_what_stands_beside_the_samples_is_metadata(header, first, second, metadata, separator):
    text = f"{header} / {first},{cells(TWO[0])} / {second},{cells(TWO[1])}"
    options = {"length": 3} if not header else {}
    assert found(text.replace(",", separator), **options) == (TWO, metadata)


@pytest.mark.parametrize(
    "text",
    [
        "name,2003,2002,2001 / a,1.6,1.7,1.5 / b,2.9,2.1,2.5",
        "name,v1,v10,v2 / a,1.5,1.6,1.7 / b,2.5,2.9,2.1",
        "name,Jan-30,Jan-31,Feb-01 / a,1.5,1.7,1.6 / b,2.5,2.1,2.9",
        "name,2020/21,2019/20,2018/19 / a,1.6,1.7,1.5 / b,2.9,2.1,2.5",
        "name,1992 [YR1992],1991 [YR1991],1990 [YR1990] / a,1.6,1.7,1.5 / b,2.9,2.1,2.5",
        "name,v2,v1,v3 / a,1.7,1.5,1.6 / b,2.1,2.5,2.9",
        "name,feb,jan,mar / a,1.7,1.5,1.6 / b,2.1,2.5,2.9",
        "name,v1,v2,v3 / a,1.5,1.7,1.6 / b,2.5,2.1,2.9 / Total,4,3.8,4.5",
        "name,ds,y / a,2024-01-01,1.5 / a,2024-01-02,1.7 / a,2024-01-03,1.6"
        " / b,2024-01-01,2.5 / b,2024-01-02,2.1 / b,2024-01-03,2.9",
        "t,name,y / 2,a,1.6 / 2,b,2.9 / 1,a,1.7 / 1,b,2.1 / 0,a,1.5 / 0,b,2.5",
        "name,step,target / a,0,1.5 / a,1,1.7 / a,2,1.6 / b,7,2.5 / b,8,2.1 / b,9,2.9",
        "name,y / a,1.5 / a,1.7 / a,1.6 / b,2.5 / b,2.1 / b,2.9",
    ],
)
def test_the_same_series_however_they_are_laid_out(text):
    assert found(text) == (TWO, {"name": ["a", "b"]})


@pytest.mark.parametrize(
    "names",
    [
        *("Q3,Q4,Q1,Q2", "W51,W52,W1,W2", "h22,h23,h0,h1", "FY98,FY99,FY00,FY01", "11,12,1,2"),
        *("d-2,d-1,d0,d1", "-200ms,-100ms,0ms,100ms", "lag4,lag3,lag2,lag1", "t0.5,t1,t1.5,t2"),
    ],
)
def test_a_header_may_count_round_or_through_zero(names):
    assert found(f"id,{names} / a,5,8,6,7", header=True) == ([[5, 8, 6, 7]], {"id": ["a"]})


@pytest.mark.parametrize(
    "names", ["2019,2020,2021 (est.)", "t-2,t-1,t", "v,v.1,v.2", "30min,1h,2h"]
)
def test_a_column_that_may_continue_the_samples_is_asked_about(names):
    text = f"id,{names} / a,5,8,6 / b,1,3,2"
    with pytest.raises(gemdb.InputError, match="samples or metadata"):
        found(text)
    assert found(text, layout="rows") == ([[5, 8, 6], [1, 3, 2]], {"id": ["a", "b"]})


def test_a_long_table_may_lack_some_codes():
    text = "Entity,Code,Year,v / Chad,TCD,2000,5 / Chad,TCD,2001,6 / World,,2000,7 / World,,2001,8"
    assert found(text) == ([[5, 6], [7, 8]], {"entity": ["Chad", "World"], "code": ["TCD", None]})


def test_a_measurement_may_be_named_like_an_id():
    text = "date,CO,NO / 2024-01-01,5,1.5 / 2024-01-02,6,2"
    assert found(text, layout="channels") == ([[[5, 1.5], [6, 2]]], {})


def test_pandas_may_write_several_rows_of_names():
    text = "Price,Close,Close / Ticker,A,B / Date,, / 2024-01-02,5,1 / 2024-01-03,6,2"
    assert found(text, columns=["Close B"]) == ([[1, 2]], {})


def test_a_header_may_count_from_one():
    assert found("city,1,2,3 / Oslo,5,6,9") == ([[5, 6, 9]], {"city": ["Oslo"]})


def test_a_row_may_be_the_sum_of_two_by_chance():
    assert found("id,v1,v2 / a,1,1 / b,2,2 / c,3,3")[0] == [[1, 1], [2, 2], [3, 3]]


def test_series_may_all_start_at_a_base():
    rows = [[100, 99.5, 98.4, 99.3], [100, 101.2, 102.5, 101.1], [100, 100.4, 99.1, 97.2]]
    assert found(" / ".join(map(cells, rows)))[0] == rows


def test_a_month_and_two_digits_are_a_month_of_a_year():
    text = "month,v / Jan-22,1 / Feb-22,2 / Mar-23,3"
    assert_array_equal(read_recordings(lines(text)).rows, [[1, 2, *[nan] * 12, 3]])


def test_twelve_months_and_their_total():
    text = f"patient_id,{MONTHS},total / 17,{cells(YEAR)},52 / 4,{cells(YEAR[::-1])},52"
    assert found(text) == ([YEAR, YEAR[::-1]], {"patient_id": [17, 4], "total": [52, 52]})


def test_a_long_table_keeps_what_is_constant_in_each_series():
    text = "city,label,year,v,remark / Oslo,1,2001,5,x / Oslo,1,2002,6,y"
    text += " / Rome,2,2001,7,z / Rome,2,2002,8,w"
    assert found(text) == ([[5, 6], [7, 8]], {"city": ["Oslo", "Rome"], "label": [1, 2]})
    assert read_series(lines(text)).summary() == (
        "2 series of 2 samples, values 5 to 8; samples from column v; time from year; "
        "a series for each city; not used: remark; metadata: city, label"
    )


@pytest.mark.parametrize(
    "times",
    [
        "0 0.1 0.2 0.4",
        "0 0.003 0.006 0.011",
        "1700000000 1700000060 1700000120 1700000240",
        "2024-02-28 2024-02-29 2024-03-01 2024-03-03",
        "20240228 20240229 20240301 20240303",
        "28.02.2024 29.02.2024 01.03.2024 03.03.2024",
        "2/28/24 2/29/24 3/1/24 3/3/24",
        "'28 Feb 2024' '29 Feb 2024' '1 March 2024' '3 Mar 2024'",
        "24-02-28 24-02-29 24-03-01 24-03-03",
        "1/1/67 1/1/68 1/1/69 1/1/71",
        "28FEB2024 29FEB2024 01MAR2024 03MAR2024",
        "'0 days 23:00:00' '1 days 00:00:00' '1 days 01:00:00' '1 days 03:00:00'",
        "Mon Tue Wed Fri",
        "2023-11 2023-12 2024-01 2024-03",
        "'Wed 28 Feb 2024' 'Thu 29 Feb 2024' 'Friday 1st March 2024' 'Sunday 3rd March 2024'",
        "'Mon Jan 1 9:00:00 2024' 'Tue Jan 2 9:00:00 2024' 'Jan 3 2024 9:00' 'Jan 5 2024 9:00'",
        "2024年1月30日 2024年1月31日 2024年2月1日 2024年2月3日",
        "2023-W51 2023-W52 2024-W01 2024-W03",
        "30-Dec 31-Dec 1-Jan 3-Jan",
        "1/30 1/31 2/1 2/3",
        "2018/19 2019/20 2020/21 2022/23",
        "2023-11-30 2023-12-31 2024-01-31 2024-03-31",
        "Nov-23 Dec-23 Jan-24 Mar-24",
        "2023Q3 2023Q4 2024Q1 2024Q3",
        "23:59:58 23:59:59 00:00:00 00:00:02",
        "'1/31/2024 11:00 AM' '1/31/2024 12:00 PM' '1/31/2024 1:00 PM' '1/31/2024 3:00 PM'",
        "2024-03-31T00:00+01:00 2024-03-31T01:00+01:00 2024-03-31T03:00+02:00 2024-03-31T03:00Z",
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_times_give_the_order_and_the_gaps(times, order):
    rows = [f"{time},{value}" for value, time in enumerate(shlex.split(times), 5)]
    text = "\n".join(["date,v", *rows[::order]])
    assert_array_equal(read_recordings(text).rows, [[5, 6, 7, nan, 8]])
    with pytest.raises(gemdb.InputError, match="line .*gap.*--time none"):
        read_series(text)
    assert read_series(text, time="none").rows.tolist() == [[5, 6, 7, 8][::order]]


@pytest.mark.parametrize(
    "text",
    [
        "year,month,v / 2024,1,7 / 2023,11,5 / 2023,12,6",
        "Date,Time,v / 2024-01-01,23:00,5 / 2024-01-02,00:00,6 / 2024-01-02,01:00,7",
        "date,v / 01/11/2023,5 / 01/12/2023,6 / 01/01/2024,7",
        ",0 / 2003,7 / 2002,6 / 2001,5",
        "month,v / Mar,7 / Feb,6 / Jan,5",
        "week,v / W10,7 / W9,6 / W8,5",
        "month,v / Dec,5 / Jan,6 / Feb,7",
        "month,v / 12,5 / 1,6 / 2,7",
        "quarter,v / Q4,5 / Q1,6 / Q2,7",
        "day,v / Okt. 30,5 / Okt. 31,6 / Dez. 1,7",
        "year,quarter,v / 2021,1,7 / 2020,4,6 / 2020,3,5",
        "year,week,v / 2020,52,5 / 2020,53,6 / 2021,1,7",
        "year,month,day,hour,v / 2010,1,1,23,5 / 2010,1,2,0,6 / 2010,1,2,1,7",
        "date,hour,minute,v / 2024-01-01,23,55,5 / 2024-01-02,0,0,6 / 2024-01-02,0,5,7",
        ",price / 0,5 / 1,6 / 2,7",
        "Price,Close / Ticker,A / Date, / 2024-01-02,5 / 2024-01-03,6 / 2024-01-04,7",
        "time,T / 0,5 / 1,6 / 2,7",
        "time,v / s,mV / 0,5 / 1,6 / 2,7",
        "id,time,v / 11,0,5 / 12,1,6 / 13,2,7",
        "Device,ABC / time,v / 0,5 / 1,6 / 2,7",
        "# Rate, 250 / # time v / 0 5 / 1 6 / 2 7",
        "time,v,activity / 0,5,sit / 1,6,sit / 2,7,run",
        "2024-01-03,7 / 2024-01-02,6 / 2024-01-01,5",
    ],
)
def test_one_series_over_time(text):
    assert found(text) == ([[5, 6, 7]], {})


def test_weekends_are_no_gaps_in_working_days():
    days = [date(2024, 1, 1) + timedelta(number) for number in range(19)]
    text = "date,close\n" + "\n".join(f"{day},{day.day}" for day in days if day.weekday() < 5)
    assert read_series(text).rows.shape == (1, 15)


@pytest.mark.parametrize("form", ["%d.%m.%y", "%m/%d/%y", "%y-%m-%d"])
def test_a_holiday_is_a_gap_whichever_part_of_a_date_comes_first(form):
    days = [day for day in range(2, 21) if date(2023, 1, day).weekday() < 5]
    text = "\n".join(f"{date(2023, 1, day):{form}},{day}" for day in days if day != 16)
    assert_array_equal(read_recordings(text).rows, [[nan if day == 16 else day for day in days]])


def test_a_first_column_that_counts_is_time():
    text = "".join(f"{second},{second % 3}.25\n" for second in range(20) if second != 2)
    assert_array_equal(read_recordings(text).rows[0, :4], [0.25, 1.25, nan, 0.25])


def test_columns_as_channels_or_as_series():
    text = "time,x,y / 0,1,2 / 1,3,4 / 2,5,6"
    for options in {"layout": "channels"}, {"columns": ["x", "3"]}, {"channels": 2}:
        assert found(text, **options) == ([[[1, 2], [3, 4], [5, 6]]], {})
    assert found(text, layout="columns") == ([[1, 3, 5], [2, 4, 6]], {"column": ["x", "y"]})
    long = "id,t,x,y / a,0,1,2 / a,1,3,4 / b,0,5,6 / b,1,7,8"
    wide = "id,x1,x2,y1,y2 / a,1,3,2,4 / b,5,7,6,8"
    both = ([[[1, 2], [3, 4]], [[5, 6], [7, 8]]], {"id": ["a", "b"]})
    assert found(long, layout="channels") == found(wide, layout="channels") == both


@pytest.mark.parametrize(
    ("text", "message", "options", "rows"),
    [
        (
            "v1\tv2 / 950\t1.050 / 3\t4",
            "1.050 may.*--decimal",
            {"decimal": ","},
            [[950, 1050], [3, 4]],
        ),
        ('v1,v2 / "1,051","2,345"', "--decimal", {"decimal": "."}, [[1051, 2345]]),
        ("60,5 / 61,5", "decimal comma", {"decimal": ","}, [[60.5, 61.5]]),
        ("a,1,2,3 / b,95,81,99", "line 1.*--header", {"header": True}, [[95, 81, 99]]),
        ("0,1,2 / 5,7,6", "--no-header", {"header": False}, [[0, 1, 2], [5, 7, 6]]),
        ("1,0.5,1.5 / 1,3.5,4.5", "--labels", {"labels": True}, [[0.5, 1.5], [3.5, 4.5]]),
        ("1,95,98,96 / 2,99,97,98", "--labels", {"labels": True}, [[95, 98, 96], [99, 97, 98]]),
        (
            "1700000000.5,5,8,6 / 1700000060.5,9,7,8",
            "--labels",
            {"labels": True},
            [[5, 8, 6], [9, 7, 8]],
        ),
        ("0.5,1.5,1 / 3.5,4.5,2", "--id 3", {"ids": ["3"]}, [[0.5, 1.5], [3.5, 4.5]]),
        ("who,v / a,1 / a,2 / b,3 / b,4", "--id who", {"ids": ["who"]}, [[1, 2], [3, 4]]),
        ("0 / 98 / 99 / 97", "line 1: 0 may be a header", {"header": True}, [[98, 99, 97]]),
        ("0,95,98,96 / 0,99,97,98", "--labels", {"labels": True}, [[95, 98, 96], [99, 97, 98]]),
        ("ds,mean,std / 0,5,1 / 1,6,2", "among mean, std", {"columns": ["mean"]}, [[5, 6]]),
        ("ds,target,rain / 0,5,1 / 1,6,2", "among target, rain", {"columns": ["target"]}, [[5, 6]]),
        (
            "id,variable,value / a,v1,1 / b,v1,2 / a,v2,3 / b,v2,4",
            "--time",
            {"time": "variable"},
            [[1, 3], [2, 4]],
        ),
        ("id,t,v / a,0,1 / a,1,2 / aa,2,3", "line 4: no other row", {"ids": ["id"]}, [[1, 2], [3]]),
        ("ch1,ch2 / 1,2 / 3,4", "--layout", {"layout": "columns"}, [[1, 3], [2, 4]]),
        ("name,p,q / a,1,2 / b,3,4", "--layout", {"layout": "rows"}, [[1, 2], [3, 4]]),
        ("t,v / 0,1 / 1,2 / 1,3", "line 4: the time 1 comes twice", {"time": "none"}, [[1, 2, 3]]),
        ("t,v / 0,1 / 5,2 / 6,3 / 11,4", "even spacing", {"time": "none"}, [[1, 2, 3, 4]]),
        ("ds,v / 01/02/2024,1 / 02/01/2024,2", "day or the month", {"time": "none"}, [[1, 2]]),
        ("id,2001,2002,2004 / a,1,3,2", "2004 comes after a gap", {"time": "none"}, [[1, 3, 2]]),
    ],
)
def test_two_readings_are_refused_and_the_option_settles_them(text, message, options, rows):
    with pytest.raises(gemdb.InputError, match=message):
        found(text)
    assert found(text, **options)[0] == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#DIV/0! / 1 / 2", "line 1: '#DIV/0!'"),
        ("v / #WERT! / 1 / 2", "line 2: '#WERT!'"),
        ("a,#REF!,#REF! / b,1,2 / c,3,4", "line 1: '#REF!'"),
        ("id,v1,v2 / a,oops,oops / b,1,2 / c,3,4", "line 2: 'oops'"),
        ("id,v1,v2,v3 / a,x,1,2 / b,y,3,4", "line 2: 'x'"),
        ("date,v / 2024-01-01,oops / 2024-01-02,1 / 2024-01-03,2", "line 2: 'oops'"),
        ("5%,1,2 / 6%,3,4", "line 1: '5%'"),
        ("1.5,2.5,12 kg / 3.5,4.5,13 kg", "line 1: '12 kg'"),
        ("1.5,x,2.5 / 3.5,y,4.5", "line 1: 'x'"),
        ("v1,v2,v3 / 950,1,050,980 / 990,1,010,870", "line 2: 4 cells under 3"),
        ("id,v1,v2 / a,1,2 / Subtotal,1,2 / b,3,4", "line 3: 'Subtotal'"),
        ("id,v1,v2 / a,1,2 / b,3,4 / Mean,2,3", "line 4: 'Mean'"),
        ("id,v1,v2 / a,1,2 / b,3,4 / c,1,1 / ,5,7", "line 5: this row is the total"),
        ("id,v1,v2 / a,1,2 / b,3,4 / ,4,6", "line 4: this row is the total"),
        ("id;v1;v2 / a;1;2 / b;3;4 / Gesamtergebnis;4;6", "line 4: this row is the total"),
        ("month,v / Jan,1 / Feb,2 / Mar,4 / All,7", "line 5: this row is the total"),
        ("Datum;v / 3. Okt 2024;3 / 2. Okt 2024;2", "line 2: '3. Okt 2024' is not a date"),
        ("id,v1,v2 / a,5%,6%", "line 2: '5%' is not a number"),
        ("id,v1,v2 / a,, / b,3,4", "line 2: there are no samples"),
        ("date,v / 2024-01-01,1 / 2024-01-02,2 / soon,3", "line 4: 'soon'"),
        ("t,v / 0,1 / ,2 / 2,3", "line 3: the row has no time"),
        ("v / 1 / inf", "line 3: a number is infinite"),
        ("Kunde;Jan 24;Feb 24;Mrz 24 / 17;1,5;2,5;3,5", "--layout rows"),
        ("who,t,v / a,0,5 / a,1,6 / b,2,7 / b,3,8", "--id who"),
        (f"pnr,{cells('abcdefghijkl')} / 901,{cells(YEAR)} / 907,{cells(YEAR)}", "pnr is unlike"),
        ("id,v1,v2 / a,1,2 / b,3,4 / c,1,1 / All,5,7", "line 5: this row is the total"),
        ('My data / "" / 1 / 2', "line 2: this may be a missing sample"),
        ("volts / - / 1 / 2", "line 2: this may be a missing sample"),
        ("about 1.5 / 2.5 / 3.5", "line 1: 'about 1.5'"),
        ("id,Jan,Feb,Mär,Apr / a,1,2,3,4 / b,4,2,3,1", "--layout rows"),
        ("id,t,v / a,0,1 / a,1,2 / A,2,3 / A,3,4", "line 4: the id 'A' is also spelt"),
        ("id,t,v / a,0,1 / ,1,2 / b,0,3 / ,1,4", "line 3: the id '' is empty"),
        ("id,t,v / 1,0,1 / 1,1,2 / 1.0,2,3 / 1.0,3,4", "line 4: the id '1.0' is also spelt '1'"),
        ("id,2001,2002 / a,1,2 / id,2001,2002 / b,3,4", "header 'id,2001,2002' comes again"),
        ("id,v1,v2 / a,10,20 / b,30,40 / Total sales,40.5,60", "line 4: this row is the total"),
        ("t,v / 0, / 1,", "no column holds samples"),
        ("country,2001,2002", "no rows of numbers"),
        ("id,v1,v2", "no rows of numbers"),
        ("\n".join(["0.5,1.5,0.7"] * 99), "--layout"),
        ("@relation a / @attribute x numeric / @data / 1,2", "ARFF"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(gemdb.InputError, match=message):
        found(text)


TS = "# Gestures / @problemName A / @classLabel true a b / @data / "


def test_ts():
    assert found(TS + "1,2,3:a / 4,5,6.5:b") == ([[1, 2, 3], [4, 5, 6.5]], {"label": ["a", "b"]})
    assert found(TS + "1,2:3,4:1 / 5,?:6,?:2") == ([[[1, 3], [2, 4]], [[5, 6]]], {"label": [1, 2]})
    assert found("@classLabel false / @data / 1,2:3,4") == ([[[1, 3], [2, 4]]], {})
    timed = "@timeStamps true / " + TS + "(2024-01-01 00:01:00,6),(2024-01-01 00:00:00,5):a"
    assert found(timed) == ([[5, 6]], {"label": ["a"]})
    for row, message in ("1,x:a", "line 5: 'x'"), ("1,2:3:a", "line 5.*one length"):
        with pytest.raises(gemdb.InputError, match=message):
            found(TS + row)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(TWO, columns=["0", "1", "2"]).assign(id=["007", "8"]),
        pd.DataFrame(TWO, columns=["v1", "v2", "v3"], index=pd.Index(["007", "8"], name="id")),
        pd.DataFrame({"id": ["007", "8"], "values": TWO}),
        pd.DataFrame(
            {
                "id": np.repeat(["007", "8"], 3),
                "ds": np.tile(pd.date_range("2024-01-01", periods=3, tz="UTC"), 2),
                "y": np.ravel(TWO),
            }
        ).iloc[[2, 1, 0, 3, 5, 4]],
    ],
)
def test_parquet(frame, tmp_path):
    frame.to_parquet(tmp_path / "a.parquet")
    data = (tmp_path / "a.parquet").read_bytes()
    for source in tmp_path / "a.parquet", data:
        read = read_series(source)
        assert (read.rows.tolist(), read.metadata) == (TWO, {"id": ["007", "8"]})
    with pytest.raises(gemdb.InputError, match="damaged"):
        read_series(data[:-20])


def test_an_index_of_durations_is_time():
    frame = pd.DataFrame({"v": [8, 6, 5]}, index=pd.to_timedelta([3, 1, 0], unit="s"))
    assert_array_equal(read_recordings(frame.to_parquet()).rows, [[5, 6, nan, 8]])


@pytest.mark.parametrize(
    "index",
    [
        pd.PeriodIndex(["2021-01", "2020-12", "2020-11"], freq="M"),
        pd.PeriodIndex(["2021Q1", "2020Q4", "2020Q3"], freq="Q", name="when"),
        pd.Index([2022, 2021, 2020]),
        pd.RangeIndex(2022, 2019, -1),
        pd.RangeIndex(3, 0, -1, name="day"),
    ],
)
def test_an_index_that_runs_newest_first_is_put_in_order(index):
    data = pd.DataFrame({"v": [8, 6, 5]}, index=index).to_parquet()
    assert read_series(data).rows.tolist() == [[5, 6, 8]]


def test_row_numbers_are_no_times_in_whatever_order():
    frame = pd.DataFrame({"v": np.arange(1200) / 2})[::-1]
    for source in frame.to_csv(), frame.to_parquet():
        assert_array_equal(read_series(source).rows, [frame["v"]])


@pytest.mark.parametrize(
    "names",
    [
        "X2020.03.01,X2020.02.29,X2020.02.28",
        "X2.1.20,X1.31.20,X1.30.20",
        "X01.Mar.2020,X29.Feb.2020,X28.Feb.2020",
        "X2021.01,X2020.12,X2020.11",
        "X2021.Q1,X2020.Q4,X2020.Q3",
        "X2021.22,X2020.21,X2019.20",
        "X2020.03.02.00.00.00,X2020.03.01.23.30.00,X2020.03.01.23.00.00",
        "_2020_03_01,_2020_02_29,_2020_02_28",
        "sales 2020-03-01,sales 2020-02-29,sales 2020-02-28",
    ],
)
def test_dates_with_a_prefix_put_the_columns_in_order(names):
    assert found(f"iso3,{names} / a,8,6,5 / b,3,2,1")[0] == [[5, 6, 8], [1, 2, 3]]


def test_each_prefix_of_dates_may_be_a_channel():
    text = "id,lo_2020_02,lo_2020_01,hi_2020_02,hi_2020_01 / a,2,1,4,3"
    assert found(text, layout="channels")[0] == [[[1, 3], [2, 4]]]


def test_an_index_of_two_levels_may_tell_series_apart():
    index = pd.MultiIndex.from_product([[0, 1], [0, 1]])
    data = pd.DataFrame({"v": [1, 2, 3, 4]}, index=index).to_parquet()
    with pytest.raises(gemdb.InputError, match="--id __index_level_0__"):
        read_series(data)
    assert read_series(data, ids=["__index_level_0__"]).rows.tolist() == [[1, 2], [3, 4]]


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_the_channels_of_an_array_come_last():
    values = 1e8 + np.arange(2 * 20 * 3).reshape(2, 20, 3)
    for saved in values, values.swapaxes(1, 2):
        assert_array_equal(read_series(npy(saved)).rows, values)
    with pytest.raises(gemdb.InputError, match="--length"):
        read_series(npy(values[:, :5]))
    assert_array_equal(read_series(npy(values[:, :5].swapaxes(1, 2)), length=5).rows, values[:, :5])
    assert_array_equal(read_recordings(npy(values[0]), layout="channels").rows, values[:1])


def test_text_is_never_taken_for_a_path(tmp_path):
    (tmp_path / "a.csv").write_text("1,2,3")
    with pytest.raises(gemdb.InputError, match="give a pathlib.Path"):
        read_series(str(tmp_path / "a.csv"))
